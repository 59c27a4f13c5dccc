"""Config models that determine the contents of a shard."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt

from treewright.preprocessing.values.locales import validate_locale

MAX_WORDS = 4096
DecoderKind = Literal["asdl", "tree", "sequence"]
SplitName = Literal["train", "dev", "test"]
Files = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]


class Config(BaseModel):
    """Strict, immutable settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class CorpusConfig(Config):
    name: str | None = Field(None, description="A built-in corpus; leave it out to name your own files.")
    train: str | None = Field(None, description="Training pairs: a file, glob or URI.")
    dev: str | None = Field(None, description="Pairs that choose among epochs and settings.")
    test: str | None = Field(None, description="Pairs that only `evaluate` reads.")
    text_column: str | None = Field(None, coerce_numbers_to_str=True, description="Name or number of the sentences.")
    target_column: str | None = Field(None, coerce_numbers_to_str=True, description="Name or number of the programs.")
    holdout: float = Field(0.0, ge=0, lt=1, description="Share of train held out as dev, if there is no dev set.")
    holdout_seed: int = Field(0, description="Seed of the held-out split, apart from the model's seed.")


class LanguageConfig(Config):
    name: str = Field(description="A built-in language, or a plug-in as `file.py:Class`.")
    grammar: str | None = Field(None, description="An ASDL file to use in place of the language's own.")
    options: dict[str, Any] = Field(default_factory=dict, description="The language's own keys.")


class TextConfig(Config):
    split: Literal["spaces", "words", "code"] = Field(
        "spaces",
        description="Cut at `spaces`; into `words`, numbers and symbols; or as `code`, with quoted text as markers.",
    )
    normalize: bool = Field(
        True,
        description="Ignore case and final punctuation. Under `words`, also keep each numeral or address one token.",
    )
    locale: Annotated[str, AfterValidator(validate_locale)] = Field(
        "en", description="A CLDR locale, such as `de` or `en_GB`, for numerals, dates and case conversion."
    )
    lowercase: bool = Field(False, description="Lower-case the words.")
    capitalize: bool = Field(False, description="Capitalize the words, for programs whose constants are capitalized.")
    prefixes: tuple[str, ...] = Field((), description="Under `words`: split these off the start of a word.")
    suffixes: tuple[str, ...] = Field((), description="Under `words`: split these off the end of a word.")
    max_words: PositiveInt = Field(512, le=MAX_WORDS, description="Longer sentences are refused.")
    stem: str | None = Field(
        None, description="A Snowball language, as `english`. An unknown word is read as its stem if that is known."
    )
    lexicon: str | None = Field(None, description="A table of phrases, values and types. They become markers.")
    built_in_lexicon: Literal["geo", "atis", "jobs"] | None = Field(
        None, description="For a model trained on that prepared corpus: the lexicon by which it reads raw questions."
    )
    max_readings: PositiveInt = Field(4, le=16, description="Readings of an ambiguous sentence that are decoded.")

    @property
    def reads_raw_text(self) -> bool:
        return bool(self.stem or self.lexicon or self.built_in_lexicon)


class SyntaxConfig(Config):
    language: str = Field("en", description="stanza's code for the language of the sentences.")
    conllu: Files = Field((), description="CoNLL-U files of dependency parses. They override stanza; the last wins.")
    brackets: Files = Field((), description="Penn bracket files of trees. They override stanza; the last wins.")
    stanza: bool = Field(True, description="Parse with stanza the sentences that those files lack, or refuse them.")
    noise: float = Field(0.0, ge=0, le=1, description="Share of arcs, and of labels, that are corrupted on purpose.")
    noise_seed: int = Field(0, description="Seed of the noise, apart from the model's seed.")


class GraphConfig(Config):
    kind: str = Field(
        "constituency", description="`words`, `dependency`, `constituency`, `both`, or a plug-in as `file.py:Class`."
    )
    cut: NonNegativeInt = Field(1, description="Layers of the constituency tree removed, from the words up.")
    unary: bool = Field(True, description="Keep the constituency nodes that have only one child.")
    word_order: bool = Field(True, description="Link each word to its neighbours, in both directions.")
    options: dict[str, Any] = Field(default_factory=dict, description="A plug-in's own keys.")


class ExampleConfig(Config):
    """All that turns a sentence and its program into a row. A saved model carries it."""

    language: LanguageConfig
    text: TextConfig = TextConfig()
    syntax: SyntaxConfig = SyntaxConfig()
    graph: GraphConfig | None = Field(None, description="None for an encoder that reads no graph.")
