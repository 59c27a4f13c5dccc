"""Naming data that contains no programs, and saying how to convert it."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from treewright.preprocessing.notations.json.metadata import is_word_aligned, read_integers
from treewright.preprocessing.notations.json.values import node_to_value, parse_json
from treewright.preprocessing.notations.nodes import ProgramNode
from treewright.preprocessing.notations.schemas.tool_definitions import parse_json_values
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.trees import ProgramError
from treewright.utils.errors import TreewrightError
from treewright.utils.storage import Location

MAX_FILE_BYTES = 4_000_000  # read from the start of a file
MAX_TARGET_CHARACTERS = 20_000  # read from the start of a target
MAX_RECORDS = 200
MIN_LONG_ANSWERS, MIN_SHORT_ANSWERS = 10, 200  # rows that show a vocabulary to be open

_TAG = re.compile(r"(?:\S+[/:|])?(O|[BIESLU]-\S+|[BI])")  # alone, or after its word
_SQL = re.compile(
    r"[\s(]*(select\s.*\sfrom\s|insert\s+into\s|update\s+\S+\s+set\s|delete\s+from\s|create\s+table\s"
    r"|with\s+\w+\s+as\s*\()",
    re.IGNORECASE | re.DOTALL,
)
_PROSE = re.compile(r"(?:[^_()\[\]{}<>=$|\\]|\$\d|(?<= )\([\w ,.]*\))*+")
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f\u061f\u0964][\"'\u201d]?\Z")
_FUNCTION_WORDS = {"the", "is", "are", "was", "were", "will", "be", "it", "i", "you", "your", "we", "has", "have"}
_CHAT_KEYS = ("messages", "conversations", "conversation", "contents", "input")
_TYPE_PREFIXES = ("str", "int", "num", "float", "bool", "list", "array", "dict", "object", "optional")
_PARAMETER_KEYS = {"parameters", "input_schema", "inputSchema", "arguments"}

_INTENT_EXAMPLE = "`[IN:GET_WEATHER weather in [SL:CITY Oslo ] ]`"
_TAGS_FIX = f"write one row per sentence, with its slots in brackets, as in {_INTENT_EXAMPLE}"
_SCHEMA_FIX = "pass it as --schema, with a file of sentences and the calls that they ask for"


def describe_unsupported_targets(pairs: Sequence[Pair]) -> str | None:
    """What most targets look like and what to do, if they are no programs. Class labels are programs."""
    pairs = [Pair(pair.text, pair.target[:MAX_TARGET_CHARACTERS].strip()) for pair in pairs]

    def is_usual(predicate: Callable[[Pair], object]) -> bool:
        return 2 * sum(bool(predicate(pair)) for pair in pairs) > len(pairs)

    if _are_bio_tags([pair.target for pair in pairs]):
        return f"the targets look like BIO tags, not programs; {_TAGS_FIX}"
    if is_usual(lambda pair: _SQL.match(pair.target)):
        return (
            "the targets look like SQL, which `init` does not read; for questions about one table, "
            "train the `wikisql/tranx` preset and pass --table to `predict`"
        )
    programs = {pair.target: node for pair in pairs if (node := _read_json(pair.target))}
    if is_usual(lambda pair: pair.target in programs and _contains_schema(node_to_value(programs[pair.target]))):
        return f"the targets look like a tool schema or a list of tools, not calls; check --target, or {_SCHEMA_FIX}"
    if _are_bare_offsets([(programs[pair.target], pair.text) for pair in pairs if pair.target in programs]):
        return (
            "the targets look like character offsets without the text that they cover; add that text to each span, "
            'as in `{"entity": "city", "value": "Oslo", "start": 11, "end": 15}`'
        )
    if is_usual(lambda pair: _is_sentence(pair.target)) or _are_free_text(pairs):
        return (
            "the targets look like natural-language answers, not programs; check --text and --target, "
            "or replace each answer with a class label or a call, such as `opening_hours(day='Monday')`"
        )
    return None


def describe_unsupported_file(path: str) -> str | None:
    """What a file that cannot be read as pairs looks like, and what to do. None if its format is unknown."""
    try:
        with Location.from_uri(path).open() as stream:
            text = stream.read(MAX_FILE_BYTES).decode("utf-8-sig", errors="replace")
    except TreewrightError:
        return None
    records = list(islice(_read_json_records(text), MAX_RECORDS))
    if any(map(_is_chat_log, records)):
        return (
            "the file looks like a chat log (OpenAI, Anthropic or similar messages); write one JSON line per user "
            'message, as `{"text": USER_MESSAGE, "target": TOOL_CALLS}`, with the assistant\'s tool calls unchanged'
        )
    if re.search(r'^nlu: *\r?$|^ *- intent: .+\n +examples:|^## intent:|\A\s*\{\s*"rasa_nlu_data"', text, re.MULTILINE):
        return (
            'the file looks like Rasa NLU training data; write one JSON line per example, as `{"text": "weather in '
            'Oslo", "target": {"intent": "weather", "entities": [{"entity": "city", "value": "Oslo"}]}}`'
        )
    if any(map(_contains_schema, records)) and not any(map(_has_sentence_field, records)):
        return f"the file looks like a tool schema, not pairs; {_SCHEMA_FIX}"
    lines = [line for line in text.splitlines()[:MAX_RECORDS] if line.strip() and not line.startswith("#")]
    if 2 * sum(bool(re.fullmatch(r"\d[\d.-]*(\t[^\t]*){9}", line)) for line in lines) > len(lines) and "\t_\t" in text:
        return "the file looks like CoNLL-U parses, not pairs; pass a file of pairs, and name this in `syntax.conllu`"
    rows = [fields for fields in map(str.split, lines) if 2 <= len(fields) <= 6]
    if 2 * len(rows) > len(lines) and any(_are_bio_tags([row[index] for row in rows]) for index in (0, -1)):
        return f"the file looks like CoNLL columns, with one word and its BIO tag per line; {_TAGS_FIX}"
    return None


def _are_bio_tags(targets: Sequence[str]) -> bool:
    tags: list[str] = []
    row_count = 0
    for target in targets:
        tokens = re.findall(r"""[^\s,;"'\[\]]+""", target)
        row_tags = [match[1] for token in tokens if (match := _TAG.fullmatch(token))]
        if row_tags and len(tokens) - len(row_tags) <= (len(row_tags) > 1):  # an intent may accompany the tags
            row_count += 1
            tags += row_tags
    has_begin_tag = any(len(tag) > 1 for tag in tags) or {"B", "I", "O"} <= {*tags}
    return row_count >= 0.8 * len(targets) and "O" in tags and has_begin_tag


def _read_json(text: str) -> ProgramNode | None:
    with suppress(ProgramError, RecursionError):
        if text.startswith(("{", "[")):
            return parse_json(text, allow_python='"' not in text[:4])
    return None


def _read_json_records(text: str) -> Iterator[Any]:
    """The JSON values of a text that may be truncated; for an array, its items."""
    try:
        for value in parse_json_values(text):
            yield from value if isinstance(value, list) and not _is_chat_log(value) else [value]
    except (ValueError, RecursionError):
        with suppress(ValueError, RecursionError):
            yield json.JSONDecoder().raw_decode(text.lstrip("[ \t\r\n"))[0]


def _is_chat_log(record: Any) -> bool:
    candidates = [record.get(key) for key in _CHAT_KEYS] if isinstance(record, dict) else [record]
    if isinstance(record, dict) and record.keys() >= {"role", "content"}:
        candidates.append([record])
    messages = [message for candidate in candidates if isinstance(candidate, list) for message in candidate]
    return any(
        isinstance(message, dict) and message.get("role", message.get("from")) in ("user", "human")
        for message in messages
    )


def _contains_schema(value: Any) -> bool:
    """Whether `value` declares parameters, as opposed to giving them values."""
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(_contains_schema, value))
    properties = value.get("properties")
    if isinstance(properties, dict) and properties and all(isinstance(part, dict) for part in properties.values()):
        return str(value.get("type", "object")).lower() in ("object", "dict")
    parameters = [value[key] for key in _PARAMETER_KEYS if isinstance(value.get(key), dict)]
    if any(str(part.get("type")).lower() == "object" and "properties" in part for part in parameters):
        return True
    if value and all(isinstance(part, dict) and part.keys() >= {"type", "description"} for part in value.values()):
        return all(str(part["type"]).lower().startswith(_TYPE_PREFIXES) for part in value.values())
    return any(map(_contains_schema, value.values()))


def _has_sentence_field(record: Any) -> bool:
    """A row of pairs may have a column of tools too."""
    fields = record.items() if isinstance(record, dict) and _PARAMETER_KEYS.isdisjoint(record) else ()
    return any(isinstance(value, str) and " " in value for key, value in fields if key not in ("description", "title"))


def _are_bare_offsets(examples: Sequence[tuple[ProgramNode, str]]) -> bool:
    """Whether pairs of integers delimit words of the sentence that no string beside them repeats."""
    spans = Counter[bool]()
    for program, sentence in examples:
        for node in program.walk():
            labels = [child.label for child in node.children if child.kind == "string"]
            integers = [number for child in node.children for number in read_integers(child).values()]
            if labels and len(integers) == 2:
                start, end = sorted(integers)
                text = sentence[start:end]
                is_span = (
                    start < end <= len(sentence) and text == text.strip() and is_word_aligned((start, end), sentence)
                )
                is_repeated = text.casefold() in map(str.casefold, labels)
                spans[is_span and not is_repeated and not all(str(number) in sentence for number in integers)] += 1
    return spans[True] >= max(4, 0.9 * spans.total())


def _is_sentence(target: str) -> bool:
    """Whether a target is punctuated as a sentence, or has the function words of an English one."""
    word_count = len(target.split()) if target.isascii() or " " in target else len(target) // 2
    if word_count < 3 or target.isupper() or not _PROSE.fullmatch(target):
        return False
    is_punctuated = target[0].isalnum() and not target[0].islower() and bool(_SENTENCE_END.search(target))
    return is_punctuated or (word_count >= 5 and len(_FUNCTION_WORDS.intersection(target.lower().split())) >= 2)


def _are_free_text(pairs: Sequence[Pair]) -> bool:
    """Whether most targets have a word that is neither in their sentence nor in another target."""
    word_sets = [set(re.findall(r"[^\W\d_]{2,}", pair.target.casefold())) for pair in pairs]
    row_counts = Counter(word for words in word_sets for word in words)
    unlearnable_count = sum(
        bool(_PROSE.fullmatch(pair.target))
        and any(row_counts[word] == 1 and word not in pair.text.casefold() for word in words)
        for pair, words in zip(pairs, word_sets, strict=True)
    )
    # A few short targets that all differ may be class labels with one example each.
    word_counts = sorted(len(pair.target.split()) for pair in pairs)
    is_long = len(pairs) >= MIN_LONG_ANSWERS and word_counts[len(pairs) // 2] >= 4
    is_numerous = len(pairs) >= MIN_SHORT_ANSWERS and word_counts[3 * len(pairs) // 4] >= 2
    return (is_long or is_numerous) and unlearnable_count > 0.6 * len(pairs)
