"""Everyday notations, each read through a grammar that is inferred from examples."""
