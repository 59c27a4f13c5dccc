"""Parse lookup for each sentence: the user's files first, then the cache, then stanza."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from treewright.preprocessing.config import ExampleConfig, SyntaxConfig
from treewright.preprocessing.syntax.cache import ParseCache
from treewright.preprocessing.syntax.noise import corrupt_parse
from treewright.preprocessing.syntax.parses import FILE_KEYS, Layer, Parse, Words
from treewright.preprocessing.syntax.stanza_models import fetch_models
from treewright.preprocessing.syntax.stanza_parser import parse_with_stanza
from treewright.preprocessing.syntax.treebank_files import ParseFileError, ParseFileIndex
from treewright.utils.errors import ExampleError

STANZA_BATCH_SIZE = 1000


class ParseSource:
    def __init__(self, config: SyntaxConfig, layers: tuple[Layer, ...], cache: bool) -> None:
        self.config = config
        self.layers = layers
        self.cache = cache
        self.files = {layer: ParseFileIndex(layer, self._get_paths(layer)) for layer in layers}
        self.fingerprint = functools.cache(functools.partial(fetch_models, config.language))  # takes a tuple of layers
        self.from_stanza = 0  # sentences that the files did not cover
        self.parsed = 0  # those among them that also missed the cache
        self._requires_files = False

    def require_files(self) -> None:
        """Reject sentences missing from the files, for a model that was trained without stanza's parses."""
        self._requires_files = True

    def covers(self, words: Words) -> bool:
        return all(files.find(words) for files in self.files.values())

    def parse(self, sentences: Sequence[Words]) -> list[dict[Layer, Parse] | ExampleError]:
        all_parses = {
            words: {layer: parse for layer, files in self.files.items() if (parse := files.find(words))}
            for words in sentences
        }
        incomplete = {words: parses for words, parses in all_parses.items() if len(parses) < len(self.layers)}
        errors = self._add_missing_layers(incomplete) if incomplete else {}
        self.from_stanza += sum(words in incomplete for words in sentences) if self.config.stanza else 0
        if noise_fraction := self.config.noise:
            for words, parses in all_parses.items():
                for layer, parse in parses.items():
                    parses[layer] = corrupt_parse(parse, layer, words, noise_fraction, self.config.noise_seed)
        return [errors.get(words, all_parses[words]) for words in sentences]

    def _add_missing_layers(self, incomplete: dict[Words, dict[Layer, Parse]]) -> dict[Words, ExampleError]:
        """Add each sentence's missing layers in place, and return an error for each sentence that cannot be parsed."""
        if self._requires_files or not self.config.stanza:
            keys = " and ".join(f"syntax.{FILE_KEYS[layer]}" for layer in self.layers)
            alternative = (
                "pass --any-syntax (any_syntax=True) to use stanza's parses, on which this model was not trained"
                if self.config.stanza
                else "set syntax.stanza=true"
            )
            error = ExampleError(f"no parse in {keys} has exactly these words; add one, or {alternative}")
            return dict.fromkeys(incomplete, error)
        caches = {layer: ParseCache(layer, self.fingerprint((layer,))) for layer in self.layers if self.cache}
        for layer, cache in caches.items():
            for words, parse in cache.get(words for words in incomplete if layer not in incomplete[words]).items():
                incomplete[words][layer] = parse
        queues: dict[tuple[Layer, ...], list[Words]] = defaultdict(list)
        for words, parses in incomplete.items():
            if missing := tuple(layer for layer in self.layers if layer not in parses):
                queues[missing].append(words)
        errors: dict[Words, ExampleError] = {}
        for layers, queue in queues.items():
            self.parsed += len(queue)
            for start in range(0, len(queue), STANZA_BATCH_SIZE):
                batch = queue[start : start + STANZA_BATCH_SIZE]
                results = parse_with_stanza(batch, self.config.language, layers, self.fingerprint(layers))
                for words, result in zip(batch, results, strict=True):
                    if isinstance(result, ExampleError):
                        errors[words] = result
                    else:
                        incomplete[words] |= result
                for layer in caches.keys() & layers:
                    caches[layer].put({words: incomplete[words][layer] for words in batch if words not in errors})
        return errors

    def _get_paths(self, layer: Layer) -> Sequence[str]:
        paths: Sequence[str] = getattr(self.config, FILE_KEYS[layer])
        for path in paths:
            if self.config.stanza and not Path(path).expanduser().exists():
                raise ParseFileError(
                    f"syntax.{FILE_KEYS[layer]}: {path} does not exist; restore the file. To let a saved model use "
                    "stanza's parses, which may lower its accuracy, pass --any-syntax (any_syntax=True)"
                )
        return paths


def remove_missing_files(config: ExampleConfig) -> ExampleConfig:
    """Return `config` without the parse files that do not exist, if stanza may parse their sentences."""
    if not config.syntax.stanza:
        return config
    existing_paths = {
        key: tuple(path for path in getattr(config.syntax, key) if Path(path).expanduser().exists())
        for key in FILE_KEYS.values()
    }
    return config.model_copy(update={"syntax": config.syntax.model_copy(update=existing_paths)})
