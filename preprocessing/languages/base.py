"""The interface of a target language, and its lookup by name."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from treewright.plugins.loader import PluginError, find_class, parse_options
from treewright.preprocessing.asdl import Grammar, read_grammar
from treewright.preprocessing.config import Config, DecoderKind, LanguageConfig
from treewright.preprocessing.sentences import CellValue, Sentence
from treewright.preprocessing.trees import MAX_DEPTH, ProgramError, Tree, check_tree, compute_tree_key, map_primitives

BUILT_IN_LANGUAGES = {
    "lambda": "treewright.preprocessing.languages.lambda_calculus:LambdaCalculus",
    "prolog": "treewright.preprocessing.languages.prolog:Prolog",
    "python": "treewright.preprocessing.languages.python:Python",
    "sql": "treewright.preprocessing.languages.sql:Sql",
    "sexp": "treewright.preprocessing.notations.sexp:Sexp",
    "calls": "treewright.preprocessing.notations.calls:Calls",
    "intents": "treewright.preprocessing.notations.intents:Intents",
    "goals": "treewright.preprocessing.notations.goals:Goals",
    "json": "treewright.preprocessing.notations.json.language:Json",
}


class Language(ABC):
    """An ASDL file and two functions, `read` and `write`. All other methods have defaults."""

    grammar_file: ClassVar[Path]
    decoders: ClassVar[tuple[DecoderKind, ...]] = ("asdl", "tree", "sequence")
    main_measure: str = "exact_match"  # the metric that selects among epochs and hyperparameters
    Options: ClassVar[type[Config]] = Config  # schema of `language.options`
    typed_primitives: frozenset[str] = frozenset()  # span types restricted to `find_typed_spans`
    resolves_dates = False  # whether a program can depend on `Sentence.reference_time`

    def __init__(self, grammar: Grammar, options: Any) -> None:
        self.grammar = grammar
        self.options = options

    @abstractmethod
    def read(self, text: str) -> Tree:
        """Parse `text` into a tree, or raise ProgramError."""

    @abstractmethod
    def write(self, tree: Tree) -> str:
        """Serialize `tree`. Raise ProgramError if it conforms to the grammar but is not a valid program."""

    def read_checked(self, text: str) -> Tree:
        """`read`, with the tree checked against the grammar and the depth limit."""
        try:
            tree = self.read(text)
        except RecursionError:
            raise ProgramError(f"the program nests deeper than the limit of {MAX_DEPTH}") from None
        check_tree(tree, self.grammar)
        return tree

    # Decoding

    def to_tokens(self, tree: Tree) -> list[str]:
        """Return the tokens that the sequence and tree decoders emit. The tree decoder nests at `(` and `)`."""
        return self.write(tree).split()

    def from_tokens(self, tokens: Sequence[str]) -> Tree:
        return self.read_checked(" ".join(tokens))

    def accepts(self, primitive: str, token: str) -> bool:
        """Whether a word of the sentence may be copied into a field of this primitive type."""
        return True

    def find_typed_spans(self, primitive: str, sentence: Sentence) -> Sequence[range]:
        """Return the disjoint ranges of words that state a value of one of `typed_primitives`."""
        return ()

    def suits(self, tree: Tree, sentence: Sentence) -> bool:
        """Whether a complete, masked `tree` is consistent with `sentence`. An inconsistent one is ranked last."""
        return True

    def mask(self, tree: Tree, sentence: Sentence) -> Tree:
        """Replace values by their placeholders in `sentence`. The result is the decoder's training target."""
        return self._replace_values(tree, {value: marker for marker, value in sentence.markers.items()})

    def unmask(self, tree: Tree, sentence: Sentence) -> Tree:
        """Replace each placeholder of `sentence` by its value."""
        return self._replace_values(tree, sentence.markers)

    def execute(self, tree: Tree, sentence: Sentence) -> list[CellValue] | None:
        """Return the program's result; None if there is no data to run it on. Raise ProgramError if it fails."""
        return None

    def has_answer(self, tree: Tree, sentence: Sentence) -> bool:
        """Whether answer pruning retains the program."""
        return self.execute(tree, sentence) != []

    # Data augmentation

    def without_names(self, tree: Tree) -> Tree:
        """Return `tree` with bound variables renamed so that a subtree's meaning does not depend on its position."""
        return tree

    def with_names(self, tree: Tree, like: Tree) -> Tree:
        """Invert `without_names` for a modified `tree`, naming variables as in `like`; or raise ProgramError."""
        return tree

    # Scoring

    def infer_reference_time(self, gold: Tree, sentence: Sentence) -> datetime | None:
        """Return a time at which the sentence's relative dates mean those of `gold`. A corpus does not record it."""
        return None

    def canonical(self, tree: Tree) -> Hashable:
        """Return a key that is equal for two programs that count as an exact match."""
        return compute_tree_key(tree, self.grammar)

    def judge(self, gold: Tree, predicted: Tree, sentence: Sentence) -> dict[str, bool]:
        """Return whether `predicted` is correct, by metric name."""
        return {"exact_match": self.canonical(gold) == self.canonical(predicted)}

    def corpus_scores(self, golds: Sequence[str], outputs: Sequence[str | None]) -> dict[str, float]:
        """Return corpus-level metrics, such as BLEU. None in `outputs` is a failed parse."""
        return {}

    def prediction_record(self, tree: Tree, sentence: Sentence) -> dict[str, Any]:
        """Return extra fields for a line of `evaluate --predictions`, such as those that an official scorer reads."""
        return {}

    def _replace_values(self, tree: Tree, values: dict[str, str]) -> Tree:
        return map_primitives(tree, self.grammar, lambda _, value: values.get(value, value)) if values else tree


def load_language(config: LanguageConfig, grammar: Grammar | None = None) -> Language:
    """Load the language that `config` names. A saved model passes the `grammar` that it was trained with."""
    language_class: type[Language] = find_class(config.name, BUILT_IN_LANGUAGES, Language, "language.name")
    options = parse_options(language_class.Options, config.options, "language.options")
    if not (grammar or config.grammar or hasattr(language_class, "grammar_file")):
        raise PluginError(f"language.grammar: '{config.name}' needs an ASDL file; `treewright init` infers one")
    return language_class(grammar or read_grammar(config.grammar or language_class.grammar_file), options)
