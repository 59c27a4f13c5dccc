"""Selection among the lexicon readings of a raw sentence, by the network's scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from treewright.models.inference.results import Candidate, Parse
from treewright.preprocessing.lexicon.arguments import find_reused_phrase, find_unlisted_phrase
from treewright.preprocessing.lexicon.readings import RawTextReader, Reading, WordNormalizer
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.transitions.base import ActionKind, TransitionSystem

UNUSED_PLACEHOLDER_PENALTY = -4.0  # log-probability, per value of a reading that its best program omits
MAX_LISTED_VALUES = 10


def find_value_error(
    reader: RawTextReader, system: TransitionSystem, candidate: Candidate, reading: Reading
) -> str | None:
    """Return why the lexicon does not determine a value of `candidate`, or None if it determines all of them."""
    tokens = {action.value for action in candidate.actions if action.kind != ActionKind.SYMBOL}
    for placeholder, phrase, values in reading.ambiguities:
        if placeholder in tokens:
            listed_values = ", ".join(map(repr, values[:MAX_LISTED_VALUES])) + ", ..." * (
                len(values) > MAX_LISTED_VALUES
            )
            return (
                f"{phrase!r} has {len(values)} values of type '{reader.speller.type_of(placeholder)}' in text.lexicon "
                f"({listed_values}); use a phrase that names only one"
            )
    if any(reader.lexicon.closed_arguments.values()):
        tree, grammar = system.build(candidate.actions, reading.sentence), system.language.grammar
        if unlisted := find_unlisted_phrase(tree, grammar, reading.sentence, reader.lexicon, reader.speller):
            return (
                f"the program needs a value from text.lexicon in place of {unlisted!r}; "
                "use a phrase that the lexicon has, or add this one and train again"
            )
    if not reader.lexicon.reuses_markers and (
        reused := find_reused_phrase(candidate.actions, reading.sentence, reader.speller)
    ):
        return (
            f"the program needs a second value from text.lexicon, and would repeat {reused!r}"
            f"{_describe_unknown_words(reading.sentence, reader.speller)}"
        )
    return None


def choose_reading(
    decoded: Sequence[tuple[Reading, Parse]],
    speller: WordNormalizer,
    k: int,
    one_reading: bool,
    find_error: Callable[[Candidate, Reading], str | None],
) -> Parse:
    """Merge the parses of a text's readings. Abstain if `find_error` returns a reason for the best program.

    With `one_reading`, all the candidates belong to the sentence that is returned, as their attention must.
    """
    queues: list[list[tuple[Candidate, Parse, Reading]]] = []
    errors = []
    for reading, parse in decoded:
        if parse.sentence is None or not parse.candidates:
            errors.append(parse)
            continue
        words = parse.sentence.words
        program_tokens = [
            {action.value for action in candidate.actions if action.kind != ActionKind.SYMBOL}
            for candidate in parse.candidates
        ]
        missing_placeholders = [speller.markers.intersection(tokens).difference(words) for tokens in program_tokens]
        if missing_placeholders[0]:  # the next best program would silently omit the requested value
            errors.append(
                replace(
                    parse,
                    candidates=(),
                    error=_describe_missing_value(min(missing_placeholders[0]), parse.sentence, speller),
                )
            )
            continue
        unused_count = sum(
            placeholder not in program_tokens[0]
            for placeholder in parse.sentence.markers
            if speller.type_of(placeholder)
        )
        score_offset = reading.score + unused_count * UNUSED_PLACEHOLDER_PENALTY
        valid_candidates = (
            candidate for candidate, missing in zip(parse.candidates, missing_placeholders, strict=True) if not missing
        )
        queues.append(
            [
                (replace(candidate, score=candidate.score + score_offset), parse, reading)
                for candidate in valid_candidates
            ]
        )
    if not queues:
        return errors[0]
    if decoded[0][1].abstained:  # a less likely reading would avoid the missing value by misreading the sentence
        return decoded[0][1]
    # A reading's candidates keep their order, which pruning may have set. Only their best ones compete by score.
    best_by_output: dict[str, tuple[Candidate, Parse]] = {}
    while len(best_by_output) < k and (queues := [queue for queue in queues if queue]):
        queue = max(queues, key=lambda queue: queue[0][0].score + queue[0][0].score_adjustment)
        candidate, parse, reading = queue.pop(0)
        if not (reason := find_error(candidate, reading)):
            best_by_output.setdefault(candidate.output, (candidate, parse))
        elif not best_by_output:
            return Parse(parse.text, (), f"abstained: {reason}", parse.sentence, 0.0)
        queues = [queue] if one_reading else queues
    return replace(
        next(iter(best_by_output.values()))[1], candidates=tuple(candidate for candidate, _ in best_by_output.values())
    )


def _describe_unknown_words(sentence: Sentence, speller: WordNormalizer) -> str:
    unknown = [repr(sentence.markers.get(word, word)) for word in sentence.words if word not in speller.words]
    return f"; the model does not know {', '.join(unknown[:5])}" if unknown else ""


def _describe_missing_value(placeholder: str, sentence: Sentence, speller: WordNormalizer) -> str:
    hint = _describe_unknown_words(sentence, speller)
    return (
        f"the program needs a value of type '{speller.type_of(placeholder)}', and the sentence names none "
        f"that the lexicon has{hint}. Name one, or add it to text.lexicon and train again"
    )
