"""Errors, paths, storage, progress, timeouts and safe defaults, which every layer uses."""
