"""The grammar of numerals and number words. `values.numbers` is its interface."""
