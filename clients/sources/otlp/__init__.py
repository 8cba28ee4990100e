"""OpenTelemetry's logs, traces and metrics, received over gRPC and HTTP."""
