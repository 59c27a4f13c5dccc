"""From a decoded tree, which holds spans of the sentence, to the program's values; or to an abstention."""

import unicodedata

from treewright.preprocessing.asdl import Grammar
from treewright.preprocessing.notations.annotations import UNSTATED, GrammarAnnotations
from treewright.preprocessing.notations.spans.compounds import QUOTE, extend_span
from treewright.preprocessing.notations.spans.formats import Format
from treewright.preprocessing.notations.spans.matcher import SpanMatcher
from treewright.preprocessing.sentences import TextSpan
from treewright.preprocessing.trees import AbstentionError, ProgramError, Tree, get_field_values
from treewright.preprocessing.values.date_patterns import detect_patterns


class ValueResolver:
    def __init__(self, grammar: Grammar, spellings: GrammarAnnotations, matcher: SpanMatcher) -> None:
        self.grammar, self.spellings, self.matcher = grammar, spellings, matcher
        self._used_indices: set[int] = set()
        self._memorized: list[tuple[str, Format]] = []  # arguments given a constant, though they can parse a value
        self._partial: list[tuple[str, range]] = []  # typed arguments read from a compound that has further numbers

    def resolve(self, tree: Tree) -> Tree:
        """Return `tree` with a literal in place of each span. Raises AbstentionError if a value is not stated."""
        resolved = self._resolve_node(tree, "the program")
        for argument, form in self._memorized:
            for span in form.find_typed_spans(self.matcher):
                is_common_word = span in self.matcher.number_spans and self.matcher.number_spans[span].is_common_word
                if self._used_indices.isdisjoint(span) and not is_common_word:
                    raise AbstentionError(f"the value of {argument} would ignore {self.matcher.get_text(span)!r}")
        for argument, whole in self._partial:  # as in "a table for 4-6"
            if any(span.start in whole and self._used_indices.isdisjoint(span) for span in self.matcher.number_spans):
                raise AbstentionError(f"the value of {argument} would be only part of {self.matcher.get_text(whole)!r}")
        return resolved

    def _resolve_node(self, tree: Tree, argument: str) -> Tree:
        constructor, spelling = self.grammar.constructors[tree.constructor], self.spellings.cases[tree.constructor]
        triggers = self.spellings.triggers.get(constructor.name, ())
        if spelling == UNSTATED or (triggers and not self.matcher.has_phrase(triggers)):
            raise AbstentionError(f"the sentence states no value for {argument} that can be read")
        if not (constructor.fields or triggers):
            self._record_constant(constructor.type, spelling.kind, spelling.text, argument)
        resolved = Tree(tree.constructor)
        for field in constructor.fields:
            name = argument if spelling.kind == "value" else f"{constructor.name}.{field.name}"
            values: list[Tree | str] = []
            for value in get_field_values(tree[field.name]):
                if isinstance(value, Tree):
                    values.append(self._resolve_node(value, name))
                elif self.grammar.primitives[field.type] == "span":
                    values.append(self._resolve_span(value, self.spellings.formats[field.type], name))
                else:
                    self._record_constant(constructor.type, self.spellings.formats[field.type].kind, value, name)
                    values.append(value)
            resolved.fields[field.name] = values if field.repeated else next(iter(values), None)
        return resolved

    def _record_constant(self, type_name: str, kind: str, text: str, argument: str) -> None:
        formats = [form for form in self.spellings.typed_formats.get(type_name, ()) if form.kind == kind]
        if formats and (kind == "number" or detect_patterns(text, self.matcher.sentence.locale)):
            self._memorized += [(argument, form) for form in formats]

    def _resolve_span(self, value: str, form: Format, argument: str) -> TextSpan:
        span = self._locate(value)
        if form.is_typed and form.render(span, self.matcher) is None:  # a decoder without span masks may copy a part
            wholes = form.find_typed_spans(self.matcher)
            span = next((whole for whole in wholes if span[0] in whole and span[-1] in whole), span)
        if (connectors := self.matcher.options.split_connectors) is not None:
            whole = extend_span(span, self.matcher.sentence, [*connectors, QUOTE] if form.is_typed else connectors)
            if not form.is_typed:
                span = whole
            elif any(other.start in whole and other.start not in span for other in self.matcher.number_spans):
                self._partial.append((argument, whole))
            if not form.is_typed and _is_punctuation(self.matcher.get_text(span)):
                raise AbstentionError(f"the sentence states no value for {argument}")
        if (literal := form.render(span, self.matcher)) is None:
            raise AbstentionError(f"{self.matcher.get_text(span)!r} cannot be read as the value of {argument}")
        self._used_indices.update(span)
        return TextSpan.from_indices(self.matcher.sentence, span, literal)

    def _locate(self, value: str) -> range:
        if isinstance(value, TextSpan) and value.indices:
            return value.indices
        spans = list(self.matcher.find_words(tuple(value.split()))) or list(self.matcher.find(value))
        if not spans:
            raise ProgramError(f"the sentence does not hold {value!r}")
        return min(spans, key=lambda span: not self._used_indices.isdisjoint(span))


def _is_punctuation(text: str) -> bool:
    """Whether `text` is only marks that delimit a sentence's parts. `..`, `#` and `*` can be values."""
    return all(unicodedata.category(mark) in ("Ps", "Pe", "Pi", "Pf") or mark in "\"',; " for mark in text)
