"""Encoders: each maps a batch of sentences to memory groups and a summary vector."""
