"""The OpenTelemetry protocol: reading and writing requests, and deciding what of them may be stored."""
