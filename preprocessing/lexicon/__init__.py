"""Lexicons: phrases that denote values, and the readings of a raw sentence that they allow."""
