"""JSON targets: envelopes of tool calls, maps and metadata."""
