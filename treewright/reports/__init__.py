"""The HTML report of a run or sweep, and the Markdown report of a study."""
