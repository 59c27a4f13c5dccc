"""Detect a corpus's target language and its options."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from treewright.preprocessing.config import LanguageConfig, TextConfig
from treewright.preprocessing.induction.unsupported_data import describe_unsupported_targets
from treewright.preprocessing.languages.base import Language, load_language
from treewright.preprocessing.notations.calls import CallStyle
from treewright.preprocessing.notations.goals import GoalStyle
from treewright.preprocessing.notations.intents import IntentStyle
from treewright.preprocessing.notations.json.language import JsonStyle
from treewright.preprocessing.notations.sexp import SexpStyle
from treewright.preprocessing.notations.style import Style
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.utils.errors import ExampleError, TreewrightError

SAMPLE_SIZE = 1000
LAYOUT_SAMPLE_SIZE = 100
STYLES: dict[str, type[Style]] = {
    "json": JsonStyle,
    "intents": IntentStyle,
    "sexp": SexpStyle,
    "calls": CallStyle,
    "goals": GoalStyle,
}
WORD_TEXT_CONFIG = TextConfig(split="words", lowercase=True)

# In order of preference: a pattern, and the minimum fraction of targets that must match it to try the language.
DETECTION_PATTERNS: dict[str, tuple[str, float]] = {
    "json": (r"""\A(\{|\[\s*["'{\[\d\]])""", 0.5),
    "intents": (r"\A\[\s*[^\W\d]", 0.5),
    "lambda": (r"""\A[^"']*(?<![^\s(])(lambda|argmax|argmin|exists|count) \$\w+ [^"']*\Z""", 0.3),
    "sexp": (r"\A\(", 0.5),
    "goals": (r"\\\+|[(,]\s*(_\w+|[A-Z]\w*)\s*[,)].*[(,]\s*\1\s*[,)]", 0.3),  # a variable used twice
    "calls": (r"\A[^(]+\(", 0.3),
    "python": (r"[(\[=]|\A(import|return|from|if|for|del) ", 0.3),
}
# `prolog` is never detected: `goals` parses the same programs, and its grammar can copy multi-word spans.
NOTATION_NAMES = (*DETECTION_PATTERNS, "prolog")


class DetectedNotation(NamedTuple):
    """A corpus's language and tokenization. If `style` is set, the grammar must be inferred."""

    name: str
    options: dict[str, Any]
    text: TextConfig
    style: Style | None = None


def detect_notation(pairs: Sequence[Pair], name: str | None = None) -> DetectedNotation:
    """Infer the options of the notation `name` from `pairs`. If `name` is None, detect the notation first."""
    sample = sample_evenly(pairs, SAMPLE_SIZE)
    if name is None:
        if description := describe_unsupported_targets(sample):
            raise TreewrightError(f"{sample[0].source}:{sample[0].line}: {description}")
        name = _detect_notation_name(sample)
    if name not in NOTATION_NAMES:
        raise TreewrightError(f"unknown notation '{name}'; use one of {', '.join(NOTATION_NAMES)}")
    if name in STYLES:
        style = _infer_style(name, pairs).fit([pair.target for pair in sample_evenly(pairs, LAYOUT_SAMPLE_SIZE)])
        return DetectedNotation(name, {}, WORD_TEXT_CONFIG, style)
    if name == "python":
        return DetectedNotation(name, {}, TextConfig(split="code"))
    options = _infer_lambda_options(sample) if name == "lambda" else _infer_prolog_options(sample)
    language = load_language(LanguageConfig(name=name, options=options))
    # These languages copy single words. `split="words"` separates the `?` from `austin?`, but also splits `ci0`.
    casing_options: tuple[dict[str, Any], ...] = ({"lowercase": True}, {"capitalize": True}, {})
    text_configs = [TextConfig(split=split, **casing) for split in ("words", "spaces") for casing in casing_options]
    copy_counts = [_count_copyable_tokens(language, sample, text_config) for text_config in text_configs]
    return DetectedNotation(
        name,
        options,
        next(
            text_config
            for text_config, copy_count in zip(text_configs, copy_counts, strict=True)
            if copy_count >= 0.9 * max(copy_counts)
        ),
    )


def sample_evenly(pairs: Sequence[Pair], count: int) -> Sequence[Pair]:
    """Return at most `count` evenly spaced elements of `pairs`."""
    return pairs[:: -(-len(pairs) // count)]


def _infer_style(name: str, pairs: Sequence[Pair]) -> Style:
    pairs = sample_evenly(pairs, 10 * SAMPLE_SIZE)
    return STYLES[name].suggest([pair.target for pair in pairs], [pair.text for pair in pairs])


def _detect_notation_name(sample: Sequence[Pair]) -> str:
    parsed_counts: dict[str, int] = {}
    for name, (pattern, min_fraction) in DETECTION_PATTERNS.items():
        if sum(bool(re.search(pattern, pair.target[:2000])) for pair in sample) >= min_fraction * len(sample):
            read = _infer_style(name, sample).parse if name in STYLES else load_language(LanguageConfig(name=name)).read
            parsed_counts[name] = sum(1 for _ in _parse_valid_targets(read, sample))
            if parsed_counts[name] == len(sample):
                break
    max_count = max(parsed_counts.values(), default=0)
    if 2 * max_count < len(sample):  # any text with balanced parentheses is a sequence of s-expressions
        sexp_candidates = [pair for pair in sample if not re.search(r"[\[{]", pair.target)]
        if 2 * sum(1 for _ in _parse_valid_targets(SexpStyle(sequence=True).parse, sexp_candidates)) > len(sample):
            return "sexp"
    if not max_count:
        raise TreewrightError(
            f"{sample[0].source}:{sample[0].line}: cannot tell the notation of {sample[0].target[:80]!r}; "
            f"check --target, give --notation ({', '.join(NOTATION_NAMES)}) to see what is wrong, or write a plug-in"
        )
    return next(name for name, count in parsed_counts.items() if count >= 0.97 * max_count)


def _parse_valid_targets(read: Callable[[str], Any], pairs: Sequence[Pair]) -> Iterator[tuple[Any, Pair]]:
    for pair in pairs:
        try:
            yield read(pair.target), pair
        except (ExampleError, RecursionError):
            continue


def _infer_lambda_options(sample: Sequence[Pair]) -> dict[str, Any]:
    compound_targets = [pair.target for pair in sample if " " in pair.target]
    return {"outer_brackets": 2 * sum(target.startswith("(") for target in compound_targets) > len(compound_targets)}


def _infer_prolog_options(sample: Sequence[Pair]) -> dict[str, Any]:
    style = GoalStyle.suggest([pair.target for pair in sample], [pair.text for pair in sample])
    return {"compact": style.comma != " , ", "variables": style.variables, "rename_variables": style.rename}


def _count_copyable_tokens(language: Language, sample: Sequence[Pair], text_config: TextConfig) -> int:
    count = 0
    for tree, pair in _parse_valid_targets(language.read, sample):
        try:
            count += len(
                set(language.to_tokens(tree)).difference("(),.") & set(tokenize_sentence(pair.text, text_config).words)
            )
        except ExampleError:
            continue
    return count
