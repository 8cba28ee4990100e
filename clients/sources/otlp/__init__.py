"""OpenTelemetry logs, received over gRPC and HTTP."""
