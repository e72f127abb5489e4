"""The servers that take OTLP requests and put them in the inbox."""
