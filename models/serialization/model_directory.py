"""Model directory I/O. The files are JSON, text, safetensors and a numeric array, so loading executes no code."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from treewright.models.network import Network
from treewright.models.serialization.model_card import (
    CARD_FILE,
    FIRST_FORMAT_WITH_CHECKSUMS,
    GRAMMAR_FILE,
    LEXICON_FILE,
    TRAINING_HASHES_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
    ModelCard,
    ModelError,
)
from treewright.models.vocabulary import Vocabulary
from treewright.preprocessing.asdl import read_grammar
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.lexicon.readings import Lexicon
from treewright.preprocessing.transitions.registry import create_transition_system


class ModelBundle(NamedTuple):
    card: ModelCard
    network: Network
    trained_on: NDArray[np.uint64]  # sorted hashes of the training pairs
    lexicon: Lexicon | None = None  # only if the model reads raw text


def hash_pairs(pairs: Iterable[tuple[str, str]]) -> NDArray[np.uint64]:
    """Return one 64-bit hash per (sentence, program) pair, after normalizing whitespace."""
    encoded_pairs = ("\t".join(" ".join(side.split()) for side in pair).encode(errors="replace") for pair in pairs)
    return np.frombuffer(b"".join(hashlib.blake2b(pair, digest_size=8).digest() for pair in encoded_pairs), "<u8")


def write_model(model: ModelBundle, output_directory: Path) -> None:
    """Write `model` to a temporary directory and rename it. Replaces a model, but no other non-empty directory."""
    if (
        output_directory.exists()
        and not (output_directory / CARD_FILE).is_file()
        and (output_directory.is_file() or any(output_directory.iterdir()))
    ):
        raise ModelError(
            f"{output_directory}: it exists and holds no model, so it is not overwritten; name another folder"
        )
    network = model.network
    try:
        output_directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            dir=output_directory.parent, prefix=f".{output_directory.name}-"
        ) as temporary_directory:
            (staging_directory := Path(temporary_directory, "new")).mkdir()
            (staging_directory / WEIGHTS_FILE).write_bytes(
                save({name: weight.cpu().clone() for name, weight in network.state_dict().items()})
            )
            (staging_directory / VOCABULARY_FILE).write_bytes(network.vocabulary.model_dump_json().encode())
            (staging_directory / GRAMMAR_FILE).write_bytes(network.automaton.system.language.grammar.source.encode())
            if model.lexicon:
                (staging_directory / LEXICON_FILE).write_bytes(model.lexicon.model_dump_json().encode())
            np.save(staging_directory / TRAINING_HASHES_FILE, model.trained_on, allow_pickle=False)
            checksums = {file.name: _compute_checksum(file) for file in sorted(staging_directory.iterdir())}
            card = model.card.model_copy(update={"checksums": checksums})
            (staging_directory / CARD_FILE).write_bytes(card.model_dump_json(indent=2).encode())
            if output_directory.exists():
                shutil.move(output_directory, Path(temporary_directory, "old"))
            staging_directory.rename(output_directory)
    except OSError as error:
        raise ModelError(
            f"{output_directory}: cannot write the model ({error.strerror}); check free space and access"
        ) from None


def _compute_checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _verify_checksums(directory: Path, card: ModelCard) -> None:
    lexicon = [LEXICON_FILE] if card.recipe.examples.text.reads_raw_text else []
    for name in (GRAMMAR_FILE, VOCABULARY_FILE, WEIGHTS_FILE, TRAINING_HASHES_FILE, *lexicon):
        file = directory / name
        try:
            checksum = _compute_checksum(file)
        except OSError as error:
            raise ModelError(f"{file}: the model is damaged ({error.strerror}); copy the model again") from None
        if checksum != card.checksums.get(name):
            raise ModelError(
                f"{file}: the file is damaged or was edited (its SHA-256 differs from the checksum in {CARD_FILE}); "
                "copy the model again"
            )


def read_model(model_directory: Path, card: ModelCard) -> ModelBundle:
    """Load the model that `card` describes, in eval mode, after verifying its checksums if it has any."""
    if card.format >= FIRST_FORMAT_WITH_CHECKSUMS:
        _verify_checksums(model_directory, card)
    recipe = card.recipe
    language = load_language(recipe.examples.language, read_grammar(model_directory / GRAMMAR_FILE))
    system = create_transition_system(recipe.model.decoder, language)
    try:
        network = Network(
            recipe.model, Vocabulary.model_validate_json((model_directory / VOCABULARY_FILE).read_bytes()), system
        )
        network.load_state_dict(load_file(model_directory / WEIGHTS_FILE))
        reads_raw = recipe.examples.text.reads_raw_text
        lexicon = Lexicon.model_validate_json((model_directory / LEXICON_FILE).read_bytes()) if reads_raw else None
        return ModelBundle(
            card, network.eval(), np.load(model_directory / TRAINING_HASHES_FILE, allow_pickle=False), lexicon
        )
    except (OSError, ValueError, IndexError, RuntimeError, EOFError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ModelError(f"{model_directory}: the model's files are damaged ({cause}); copy the model again") from None
