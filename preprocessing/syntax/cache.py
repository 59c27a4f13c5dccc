"""A local disk cache of stanza's parses, so that each sentence is parsed once."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from treewright.preprocessing.syntax.parses import Layer, Parse, Words
from treewright.utils.hashing import compute_digest
from treewright.utils.paths import get_home_directory
from treewright.utils.storage import StorageError


class ParseCache:
    """One SQLite file per layer, model fingerprint and version of the code that reads stanza's output."""

    def __init__(self, layer: Layer, model_fingerprint: str) -> None:
        code = [Path(__file__).with_name(name).read_text("utf-8") for name in ("parses.py", "stanza_parser.py")]
        self.file = get_home_directory() / "parses" / f"{layer}-{compute_digest([model_fingerprint, code])}.sqlite"

    def get(self, sentences: Iterable[Words]) -> dict[Words, Parse]:
        parses = {}
        with self._connect() as database:
            for words in sentences:
                for (parse_json,) in database.execute("SELECT parse FROM parses WHERE words = ?", (json.dumps(words),)):
                    parses[words] = Parse(*map(tuple, json.loads(parse_json)))
        return parses

    def put(self, parses: Mapping[Words, Parse]) -> None:
        rows = [(json.dumps(words), json.dumps(parse)) for words, parse in parses.items()]
        with self._connect() as database:
            database.executemany("INSERT OR IGNORE INTO parses VALUES (?, ?)", rows)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.file, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS parses (words TEXT PRIMARY KEY, parse TEXT) WITHOUT ROWID")
                yield database
        except (OSError, sqlite3.Error) as error:
            raise StorageError(
                f"{self.file}: cannot use this cache of parses ({error}); make room on its disk, or delete it"
            ) from None
