"""Bracketed intents and slots: `[IN:GET_WEATHER will it rain in [SL:CITY oslo ] ]`, with or without the other words.

A slot is a named argument of its intent. The decoder generates only intents and slots: the order of the slots and the
words between them come from the sentence.
"""

import re
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from treewright.preprocessing.notations.base import Notation
from treewright.preprocessing.notations.nodes import NodeKind, ProgramNode, remove_whitespace
from treewright.preprocessing.notations.spans.matcher import SpanMatcher, make_key
from treewright.preprocessing.notations.spans.spacing import apply_spacing
from treewright.preprocessing.notations.style import Style, check_depth
from treewright.preprocessing.trees import ProgramError, Tree
from treewright.preprocessing.values.casing import to_lower
from treewright.preprocessing.values.tokenizer import find_content_end

WORDS_KEY = ""  # the key of words that belong to no slot
_LABEL = r"\[\s*([^\s\[\]]*)"
_TOKEN = re.compile(rf"({_LABEL})|(\])|((?:\\[\[\]]|[^\[\]])+)")  # a backslash escapes a bracket
_MAX_ALIGNMENT_ATTEMPTS = 1000  # bounds the slot alignment search in a sentence with repeated words


class IntentStyle(Style):
    literal: ClassVar[NodeKind] = "string"
    keyed: ClassVar[bool] = True
    choices: ClassVar[dict[str, tuple[Any, ...]]] = {"open": ("[", "[ "), "close": (" ]", "]")}

    open: Literal["[", "[ "] = "["
    close: Literal[" ]", "]"] = " ]"
    intent_prefix: str = Field("", description="What every intent's label starts with, such as `IN:`.")
    slot_prefix: str = Field("", description="What every slot's label starts with, such as `SL:`.")
    words: bool = Field(False, description="A program holds all the words of its sentence.")
    lowercase: bool = Field(False, description="It holds them in lower case.")
    final_punctuation: bool = Field(True, description="It holds the punctuation that ends the sentence.")
    sentence_order: bool = Field(True, description="Slots stand in the sentence's order, not the grammar's.")
    sequence: bool = Field(False, description="A program may be several intents.")

    @classmethod
    def suggest(cls, targets: Sequence[str], sentences: Sequence[str]) -> Self:
        def exceeds_fraction(conditions: Sequence[bool], fraction: float = 0.5) -> bool:
            return sum(conditions) > fraction * len(conditions)

        labels = [label for text in targets for label in re.findall(_LABEL, text)]
        intent_prefix, slot_prefix = next(
            (
                pair
                for pair in (("IN:", "SL:"), ("in:", "sl:"))
                if exceeds_fraction([label.startswith(pair) for label in labels], 0.9)
            ),
            ("", ""),
        )
        style = cls(intent_prefix=intent_prefix, slot_prefix=slot_prefix, sequence=True)
        parsed = [(node, text) for target, text in zip(targets, sentences, strict=True) if (node := style.read(target))]
        has_filler = [any(descendant.key == WORDS_KEY for descendant in node.walk()) for node, _ in parsed]
        covers_sentence = [_get_content_key(_get_text(node)) == _get_content_key(text) for node, text in parsed]
        includes_words = exceeds_fraction(has_filler, 0.2) and exceeds_fraction(covers_sentence)
        slot_offsets = [
            [
                offset
                for descendant in node.walk()
                if descendant.kind == "string" and (offset := text.lower().find(descendant.label.lower())) >= 0
            ]
            for node, text in parsed
        ]
        capitalized = [(node, text) for node, text in parsed if text != text.lower()]
        punctuated = [(node, text) for node, text in parsed if _has_final_punctuation(text)]
        return cls(
            intent_prefix=intent_prefix,
            slot_prefix=slot_prefix,
            words=includes_words,
            lowercase=includes_words
            and exceeds_fraction([_get_text(node).islower() for node, _ in capitalized or parsed]),
            final_punctuation=not includes_words
            or exceeds_fraction([_has_final_punctuation(_get_text(node)) for node, _ in punctuated]),
            sentence_order=includes_words
            or not exceeds_fraction([offsets != sorted(offsets) for offsets in slot_offsets if len(offsets) > 1], 0.25),
            sequence=sum(len(node.children) > 1 for node, _ in parsed) > 1,
        )

    @property
    def copies_only(self) -> bool:
        return self.words

    def parse(self, text: str) -> ProgramNode:
        stack: list[tuple[str, list[ProgramNode]]] = [("", [])]
        for opening, label, closing, words in _TOKEN.findall(text):
            if opening:
                check_depth(len(stack))
                stack.append((label, []))
            elif words.strip():
                stack[-1][1].append(ProgramNode("filler", re.sub(r"\\([\[\]])", r"\1", " ".join(words.split()))))
            elif closing and len(stack) == 1:
                raise ProgramError("a `]` closes nothing; remove it, or add its `[`")
            elif closing:
                label, items = stack.pop()
                stack[-1][1].append((self._make_intent if len(stack) % 2 else self._make_slot)(label, items))
        if len(stack) > 1:
            raise ProgramError(f"{len(stack) - 1} `[` never closed; add the missing `]`")
        items = stack[0][1]
        intents = [item for item in items if item.kind == "call"]
        if not intents or len(items) > (1 if not self.sequence else len(items if self.words else intents)):
            raise ProgramError("expected one intent around everything, as in `[IN:GET_WEATHER [SL:CITY oslo ] ]`")
        if not self.sequence:
            return intents[0]
        return ProgramNode(
            "list",
            "",
            tuple(self._wrap_nested_intent(item) if self.words and item in intents else item for item in items),
        )

    def _make_intent(self, label: str, items: list[ProgramNode]) -> ProgramNode:
        if not self.words:
            items = [
                ProgramNode("string", item.label, key=WORDS_KEY) if item.kind == "filler" else item for item in items
            ]
        return ProgramNode("call", _strip_label_prefix(label, self.intent_prefix, "an intent"), tuple(items))

    def _make_slot(self, label: str, items: list[ProgramNode]) -> ProgramNode:
        key = _strip_label_prefix(label, self.slot_prefix, "a slot")
        if len(items) > 1:
            raise ProgramError(f"the slot {label} holds several things; give it either words or one intent")
        if items and items[0].kind == "call":
            return self._wrap_nested_intent(items[0])._replace(key=key)
        return ProgramNode("string", items[0].label if items else "", key=key)

    def _wrap_nested_intent(self, intent: ProgramNode) -> ProgramNode:
        """Wrap `intent` with a copy of its words, because its slots do not determine its start and end."""
        extent = [ProgramNode("string", _get_text(intent), key=WORDS_KEY)] if self.words else []
        return ProgramNode("call", "", (*extent, intent._replace(key="intent")))

    def spell(self, node: ProgramNode) -> str:
        if node.kind == "list":
            return " ".join(map(self.spell, node.children))
        if node.kind != "call":
            return re.sub(r"[\[\]]", r"\\\g<0>", node.label)
        if not node.label:
            return " ".join(self.spell(child) for child in node.children if child.key != WORDS_KEY)
        parts = [
            self._format_bracket(self.slot_prefix + child.key, self.spell(child)) if child.key else self.spell(child)
            for child in node.children
        ]
        return self._format_bracket(self.intent_prefix + node.label, " ".join(parts))

    def _format_bracket(self, label: str, content: str) -> str:
        return self.open + f"{label} {content}".rstrip() + (" ]" if content.endswith("\\") else self.close)

    def write(self, node: ProgramNode) -> str:
        return self.spell(node)

    def locate(self, node: ProgramNode, matcher: SpanMatcher, key_offset: int = 0) -> ProgramNode:
        """Set the slots' `offsets` if the program contains all the words. `key_offset` is the start of `node`."""
        if not self.words:
            return node
        if node.kind == "string":
            index = matcher.index_by_key_offset.get(key_offset)
            span = next((span for span in matcher.find(node.label) if span.start == index), None)
            return node._replace(offsets=matcher.get_offsets(span) if span else None)
        children = []
        for child in node.children:
            children.append(self.locate(child, matcher, key_offset))
            is_extent = node.kind == "call" and not node.label and child.key == WORDS_KEY
            key_offset += 0 if is_extent else len(make_key(_get_text(child)))
        return node._replace(children=tuple(children))

    def arrange(self, node: ProgramNode, matcher: SpanMatcher) -> ProgramNode:
        if self.words:
            span = range(len(matcher.sentence.words))
            end = len(matcher.sentence.text) if self.final_punctuation else matcher.get_offsets(span)[1]
            return self._align_to_span(node, span, matcher, end)
        if not (self.sentence_order and node.children):
            return node
        used_indices: set[int] = set()

        def claim_start_index(child: ProgramNode) -> float:
            candidate_spans = (
                candidate_span
                for descendant in child.walk()
                if descendant.kind == "string"
                for candidate_span in _find_spans(descendant, matcher)
            )
            candidate_span = next(
                (candidate_span for candidate_span in candidate_spans if used_indices.isdisjoint(candidate_span)),
                range(0),
            )
            used_indices.update(candidate_span)
            return candidate_span[0] if candidate_span else float("inf")

        children = [self.arrange(child, matcher) for child in node.children]
        if node.kind == "call":
            longest_first = sorted(range(len(children)), key=lambda index: -len(_get_text(children[index])))
            starts = {index: claim_start_index(children[index]) for index in longest_first}
            children = [children[index] for index in sorted(sorted(starts), key=starts.__getitem__)]
        return node._replace(children=tuple(children))

    def _align_to_span(self, node: ProgramNode, node_span: range, matcher: SpanMatcher, end: int) -> ProgramNode:
        """Align `node` to the words `node_span`, and insert the text between its slots, up to the offset `end`."""

        def get_text(start: int, stop: int) -> str:
            text = apply_spacing(matcher.sentence.text[start:stop], self.spacing)
            return to_lower(text, matcher.sentence.locale) if self.lowercase else text

        offset = matcher.get_offsets(node_span)[0]
        if node.kind == "string":
            return node._replace(label=get_text(offset, end))
        if node.kind == "call" and not node.label:
            return node._replace(
                children=tuple(self._align_to_span(child, node_span, matcher, end) for child in node.children)
            )
        slots = sorted(node.children, key=lambda slot: -len(_get_extent(slot).label))
        spans = (
            next(
                filter(None, islice(_enumerate_alignments(slots, node_span, matcher, []), _MAX_ALIGNMENT_ATTEMPTS)),
                None,
            )
            if slots
            else []
        )
        if spans is None:
            raise ProgramError("the slots overlap in the sentence")
        parts = []
        for span, slot in sorted(zip(spans, slots, strict=True), key=lambda pair: pair[0].start):
            slot_start, slot_end = matcher.get_offsets(span)
            parts += [
                ProgramNode("filler", get_text(offset, slot_start)),
                self._align_to_span(slot, span, matcher, slot_end),
            ]
            offset = slot_end
        parts.append(ProgramNode("filler", get_text(offset, end)))
        return node._replace(children=tuple(part for part in parts if part.label or part.kind != "filler"))


def _enumerate_alignments(
    slots: list[ProgramNode], parent_span: range, matcher: SpanMatcher, assigned_spans: list[range]
) -> Iterator[list[range] | None]:
    """Yield each assignment of disjoint spans to `slots`, and None whenever the search backtracks."""
    if len(assigned_spans) == len(slots):
        yield assigned_spans
        return
    for span in _find_spans(_get_extent(slots[len(assigned_spans)]), matcher):
        is_within = span[0] in parent_span and span[-1] in parent_span
        if is_within and all(span.stop <= other.start or other.stop <= span.start for other in assigned_spans):
            yield from _enumerate_alignments(slots, parent_span, matcher, [*assigned_spans, span])
    yield None


def _find_spans(literal: ProgramNode, matcher: SpanMatcher) -> list[range]:
    """Return the occurrences of `literal`, starting with the one that it was copied from."""
    return sorted(
        matcher.find(literal.label),
        key=lambda span: (matcher.get_offsets(span) != literal.offsets, not matcher.is_whole_words(span)),
    )


def _get_extent(slot: ProgramNode) -> ProgramNode:
    """Return the literal that contains all the words of `slot`."""
    return slot if slot.kind == "string" else next(iter(slot.named.get(WORDS_KEY, ())), ProgramNode("string"))


def _has_final_punctuation(text: str) -> bool:
    return find_content_end(text) < len(text.rstrip())


def _get_content_key(text: str) -> str:
    return make_key(text[: find_content_end(text)])


def _get_text(node: ProgramNode) -> str:
    if node.kind in ("string", "filler"):
        return node.label
    is_wrapper = node.kind == "call" and not node.label
    return " ".join(_get_text(child) for child in node.children if not (is_wrapper and child.key == WORDS_KEY))


def _strip_label_prefix(label: str, prefix: str, role: str) -> str:
    if not label.startswith(prefix) or label == prefix:
        raise ProgramError(f"expected {role}, written `[{prefix}NAME`, but found `[{label[:40]}`")
    return label.removeprefix(prefix)


class Intents(Notation):
    Options = IntentStyle
    options: IntentStyle

    def canonical(self, tree: Tree) -> Hashable:
        if not self.options.words:
            return super().canonical(tree)
        return remove_whitespace(unicodedata.normalize("NFC", self.write(tree)))
