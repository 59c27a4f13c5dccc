"""From Arrow rows to vocabularies and batches."""
