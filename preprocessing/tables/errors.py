"""The error for a table's content."""

from treewright.utils.errors import ExampleError


class TableError(ExampleError):
    """A table is malformed, or can be read in more than one way."""
