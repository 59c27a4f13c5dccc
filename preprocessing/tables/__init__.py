"""A user's table: reading it, typing its columns, and resolving the values of a question against its cells."""

from treewright.preprocessing.tables.reader import read_table

__all__ = ["read_table"]
