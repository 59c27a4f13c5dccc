"""Ragged arrays, packing, devices and runtime settings."""
