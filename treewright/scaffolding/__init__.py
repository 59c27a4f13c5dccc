"""`init`: corpus statistics and the generated config."""
