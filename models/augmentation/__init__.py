"""Data recombination."""
