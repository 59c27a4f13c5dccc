"""Loading users' languages, graph builders and encoders, and collecting their source files."""
