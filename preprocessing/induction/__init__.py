"""Inferring from example pairs how their values are read. Only `init` uses this package."""
