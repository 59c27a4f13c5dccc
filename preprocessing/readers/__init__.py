"""Reading users' CSV, JSON, Parquet and xlsx files, and detecting their columns."""
