"""The run config: its schema, the YAML loader and dotted keys."""
