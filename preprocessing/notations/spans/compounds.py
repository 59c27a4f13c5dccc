"""Words that belong together, such as `AB-1234`, `src/Makefile` or quoted text. A copied span takes all or none.

`init` records each connector at which some training value starts or ends, and only there may a span cut a compound.
"""

import re
from collections.abc import Collection, Iterator

from treewright.preprocessing.sentences import Sentence

QUOTE, DIGIT_LETTER = '"', "9a"  # the connectors of quoted text, and of a digit that touches a letter
_CONNECTORS = "-_/\\.@+&#:~"
_QUOTED = re.compile(r'"[^"]++"|\u201c[^\u201c\u201d]++\u201d|\u00ab[^\u00ab\u00bb]++\u00bb')
_PART = r"[0-9A-Za-z\u00c0-\u024f\u0300-\u052f]++"  # scripts that put spaces between words
_CONNECTOR = rf"[{re.escape(_CONNECTORS)}]"
_COMPOUND = re.compile(rf"(?:(?<!\S)\.|\b[Oo]['\u2019])?{_PART}(?:{_CONNECTOR}{_PART})*+(?:\+\+|#)?")


def extend_span(span: range, sentence: Sentence, split_connectors: Collection[str]) -> range:
    """Return `span`, extended over each compound that it cuts at a connector outside `split_connectors`."""
    for connector, whole in _find_cuts(span, sentence):
        if connector not in split_connectors:
            if connector == QUOTE:
                return whole
            span = range(min(span.start, whole.start), max(span.stop, whole.stop))
    return span


def find_split_connectors(span: range, sentence: Sentence) -> set[str]:
    return {connector for connector, _ in _find_cuts(span, sentence)}


def _find_cuts(span: range, sentence: Sentence) -> Iterator[tuple[str, range]]:
    """Yield the connector and the words of each compound that `span` has only a part of."""
    text, (start, end) = sentence.text, sentence.get_offsets(span)
    for match in _QUOTED.finditer(text):
        quoted = _get_indices(sentence, match.start() + 1, match.end() - 1)
        if match.start() <= start and end <= match.end() and quoted and quoted != span:
            yield QUOTE, quoted
    for offset in (start, end):
        if not 0 < offset < len(text) or text[offset - 1].isspace() or text[offset].isspace():
            continue
        compound = next((match for match in _COMPOUND.finditer(text) if match.start() < offset < match.end()), None)
        pair = text[offset - 1 : offset + 1]
        connector = next((character for character in pair if character in _CONNECTORS + "'\u2019"), None)
        if compound and (connector or pair[0].isdecimal() != pair[1].isdecimal()):  # two letters meet only at an affix
            yield connector or DIGIT_LETTER, _get_indices(sentence, *compound.span())


def _get_indices(sentence: Sentence, start: int, end: int) -> range:
    indices = [index for index, (left, right) in enumerate(sentence.spans) if left < end and start < right]
    return range(indices[0], indices[-1] + 1) if indices else range(0)
