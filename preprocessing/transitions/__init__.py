"""Transition systems: how each decoder linearizes a program as actions."""
