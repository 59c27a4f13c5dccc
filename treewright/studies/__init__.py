"""Experiment grids, which the command line calls tables: specification, runner, results and significance tests."""
