"""OpenTelemetry's logs, traces and metrics, from files of OTLP JSON or from the network."""
