"""Construction of a model's lexicon at training time, from training pairs only."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.lexicon.entries import Entry, read_entries
from treewright.preprocessing.lexicon.language_model import count_trigrams
from treewright.preprocessing.lexicon.mentions import Mention, PhraseMatcher
from treewright.preprocessing.lexicon.readings import Lexicon, WordNormalizer
from treewright.preprocessing.sentences import Pair, Sentence
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.utils.errors import ExampleError

MAX_REWRITTEN_WORDS = 3  # maximum number of raw words that correspond to one prepared word

Words = tuple[str, ...]
AlignedPair = tuple[Pair, Sentence, list[Mention]]


def build_lexicon(
    config: TextConfig,
    pairs: Sequence[tuple[str, str]],
    sentences: Sequence[Sequence[str]],
    vocabulary: Collection[str],
    markers: Collection[str] = (),
) -> Lexicon:
    """Build the lexicon from the training `pairs` (text, program) and `sentences`, their words as model input.

    `markers` are the placeholders that replace a phrase in any of `sentences`.
    """
    entries = read_entries(config.lexicon) if config.lexicon else []
    train_pairs = (Pair(text, target) for text, target in pairs)
    lexicon = Lexicon(entries=_count_uses(entries, _align_pairs(entries, train_pairs, config)) if entries else [])
    if config.built_in_lexicon:
        from treewright.preprocessing.corpora.raw_questions import read_raw_pairs
        from treewright.preprocessing.lexicon.built_in import build_seed_lexicon

        raw_pairs = [pair for pair in read_raw_pairs(config.built_in_lexicon, "train") if isinstance(pair, Pair)]
        initial_lexicon = build_seed_lexicon(config.built_in_lexicon, raw_pairs)
        prepared_pairs = [(tuple(words), target) for words, (_, target) in zip(sentences, pairs, strict=True)]
        learned = learn_from_raw(initial_lexicon, raw_pairs, prepared_pairs, config)
        all_entries = [*lexicon.entries, *learned.entries]
        lexicon = learned.model_copy(update={"entries": all_entries, "user_entry_count": len(entries)})
    elif any(entry.uses for entry in lexicon.entries):
        literal_words = WordNormalizer(config, vocabulary, lexicon).markers.difference(markers)
        lexicon = lexicon.model_copy(update={"literal_words": tuple(sorted(literal_words))})
    normalizer = WordNormalizer(config, vocabulary, lexicon)
    if config.stem:
        normalizer.stem("")  # raise for an unknown language now, not at the first prediction
    symbols = ([normalizer.symbol(word) for word in words] for words in sentences)
    return lexicon.model_copy(update={"trigrams": count_trigrams(symbols) if lexicon.entries else {}})


def learn_from_raw(
    initial_lexicon: Lexicon, raw_pairs: Sequence[Pair], prepared_pairs: Sequence[tuple[Words, str]], config: TextConfig
) -> Lexicon:
    """Infer a corpus's preprocessing from `raw_pairs` and `prepared_pairs`, which may be in different orders."""
    normalizer = WordNormalizer(config, {word for words, _ in prepared_pairs for word in words}, initial_lexicon)
    aligned = list(_align_pairs(initial_lexicon.entries, raw_pairs, config, normalizer))
    entries, rewrites = initial_lexicon.entries, dict[str, str]()
    for _round in range(2):  # phrases from the first round let the second align more questions
        phrases, rewrites = _learn_from_differences(
            entries, aligned, prepared_pairs, normalizer, initial_lexicon.unnumbered
        )
        if not phrases:
            break
        entries = list(dict.fromkeys([*entries, *phrases]))
        matcher = PhraseMatcher(entries, config.locale)
        for index, (pair, sentence, _) in enumerate(aligned):
            if any(entry.phrase in pair.text for entry in phrases):
                aligned[index] = pair, sentence, matcher.align(sentence, pair.target)
    # `as` is an airline code, but not in a corpus that uses it only as a word.
    short_words = {word for word in normalizer.words if len(word) <= 2}
    retained_entries = [
        entry for entry in _count_uses(entries, aligned) if entry.uses or entry.phrase not in short_words
    ]
    return initial_lexicon.model_copy(update={"entries": retained_entries, "rewrites": rewrites})


def _learn_from_differences(
    entries: Sequence[Entry],
    aligned: Sequence[AlignedPair],
    prepared_pairs: Sequence[tuple[Words, str]],
    normalizer: WordNormalizer,
    unnumbered: Collection[str],
) -> tuple[list[Entry], dict[str, str]]:
    """Return new entries and rewrites from unmatched raw and prepared questions that differ at one position.

    The raw words there are either another phrase for a value (`america`), or a word that the corpus replaced (`tallest`
    by `highest`).
    """
    matcher, types = (
        PhraseMatcher(entries, normalizer.config.locale),
        {entry.value: entry.type for entry in reversed(entries)},
    )
    masked = [matcher.mark(sentence, mentions, unnumbered) for _, sentence, mentions in aligned]
    raw_symbols = [tuple(map(normalizer.symbol, sentence.words)) for sentence in masked]
    prepared_symbols = [tuple(map(normalizer.symbol, words)) for words, _ in prepared_pairs]
    unmatched_raw, unmatched_prepared = (
        Counter(raw_symbols) - Counter(prepared_symbols),
        Counter(prepared_symbols) - Counter(raw_symbols),
    )
    symbols_by_context: defaultdict[tuple[Words, Words], dict[str, str]] = defaultdict(dict)  # target -> symbol
    for symbols, (_, target) in zip(prepared_symbols, prepared_pairs, strict=True):
        for index, symbol in enumerate(symbols if symbols in unmatched_prepared else ()):
            symbols_by_context[symbols[:index], symbols[index + 1 :]][target] = symbol

    phrases: list[Entry] = []
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (pair, _, _), sentence, symbols in zip(aligned, masked, raw_symbols, strict=True):
        for first, stop in _find_unknown_spans(sentence, normalizer) if symbols in unmatched_raw else ():
            if candidates := symbols_by_context.get((symbols[:first], symbols[stop:])):
                tokens = pair.target.split()
                word = candidates[min(candidates, key=lambda target: len({*target.split()} ^ {*tokens}))]
                phrase = pair.text[sentence.spans[first][0] : sentence.spans[stop - 1][1]]
                if entity_type := normalizer.type_of(word):
                    unmatched_tokens = (token for token in tokens if token not in sentence.markers.values())
                    phrases += [
                        Entry(phrase, value, entity_type)
                        for value in unmatched_tokens
                        if types.get(value) == entity_type
                    ][:1]
                elif stop - first == 1:
                    votes[normalizer.stem(phrase.lower())][word] += 1
                break
    return phrases, {stem: words.most_common(1)[0][0] for stem, words in votes.items()}


def _find_unknown_spans(masked: Sentence, normalizer: WordNormalizer) -> Iterator[tuple[int, int]]:
    """Yield the spans of up to MAX_REWRITTEN_WORDS words with an unknown word and no placeholder, shortest first."""
    for length in range(1, MAX_REWRITTEN_WORDS + 1):
        for first in range(len(masked.words) - length + 1):
            span_words = masked.words[first : first + length]
            if not normalizer.words.issuperset(span_words) and masked.markers.keys().isdisjoint(span_words):
                yield first, first + length


def _align_pairs(
    entries: Sequence[Entry], pairs: Iterable[Pair], config: TextConfig, normalizer: WordNormalizer | None = None
) -> Iterator[AlignedPair]:
    phrases = PhraseMatcher(entries, config.locale)
    for pair in pairs:
        try:
            sentence = tokenize_sentence(pair.text, config)
        except ExampleError:
            continue
        sentence = normalizer.normalize_sentence(sentence, cut=True) if normalizer else sentence
        yield pair, sentence, phrases.align(sentence, pair.target)


def _count_uses(entries: Sequence[Entry], aligned: Iterable[AlignedPair]) -> list[Entry]:
    uses = Counter(mention.entry for _, _, mentions in aligned for mention in mentions)
    return [entry._replace(uses=uses[index]) for index, entry in enumerate(entries)]
