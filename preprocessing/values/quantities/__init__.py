"""The names and sizes of units. `values.units` is their interface."""
