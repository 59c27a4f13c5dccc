"""Recorded torch calls, which make decoding one sentence faster."""
