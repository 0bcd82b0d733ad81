"""OpenTelemetry traces, whether they come in a file or over HTTP."""
