"""A process that reads one uploaded file under a memory limit, and writes the table as JSON to standard output."""

import sys
from contextlib import suppress

from treewright.preprocessing.readers.file_formats import FileError
from treewright.preprocessing.schema import table_to_json
from treewright.preprocessing.tables import read_table

FILE_ERROR_STATUS = 3  # standard output is the message
_MAX_MEMORY_BYTES = 4 << 30
_MAX_OUTPUT_BYTES = 64 << 20


def main(path: str, max_cells: str, table_name: str | None = None) -> int:
    with suppress(ImportError, ValueError):  # Windows has no such limit, and a lower hard limit cannot be raised
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    try:
        output = (table_to_json(read_table(path, table_name, max_cells=int(max_cells))) or "").encode()
    except FileError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        return FILE_ERROR_STATUS
    if len(output) > _MAX_OUTPUT_BYTES:
        return 1
    sys.stdout.buffer.write(output)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
