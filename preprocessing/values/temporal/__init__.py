"""The grammar of dates and clock times. `values.dates` is its interface."""
