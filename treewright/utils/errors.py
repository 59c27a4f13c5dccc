"""Base classes of the errors that a user can fix."""


class TreewrightError(Exception):
    """Invalid input or setup. The message states the location, cause and fix; the CLI prints it without a traceback."""


class ExampleError(TreewrightError):
    """One sentence or program is unusable. This does not affect other records of its file or batch."""
