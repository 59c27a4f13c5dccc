"""The entry point of `mlflow run`, which spells an override as `--key value`."""

import sys

from treewright.cli import main

command, config, *options = sys.argv[1:]
pairs = zip(options[::2], options[1::2], strict=True)
main([command, config, *(f"{key if key == '--register' else key.removeprefix('--')}={value}" for key, value in pairs)])
