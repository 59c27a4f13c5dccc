"""Syntactic parses of sentences: from files or stanza, with caching and optional noise."""
