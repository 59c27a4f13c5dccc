"""Random corpora in each notation: the inferred grammar reads every example and every decoder can write it."""

import random
from statistics import fmean

import pytest

from treewright.preprocessing.asdl import parse_grammar
from treewright.preprocessing.induction.arguments import Use
from treewright.preprocessing.induction.grammar_induction import extend_grammar, infer_grammar
from treewright.preprocessing.induction.notation_detection import WORD_TEXT_CONFIG
from treewright.preprocessing.notations.calls import Calls, CallStyle
from treewright.preprocessing.notations.intents import Intents, IntentStyle
from treewright.preprocessing.notations.json.language import ROOT, Envelope, Json, JsonStyle
from treewright.preprocessing.notations.nodes import ProgramNode, make_atom
from treewright.preprocessing.notations.sexp import Sexp, SexpStyle
from treewright.preprocessing.notations.spans.matcher import SpanMatcher
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.transitions.registry import create_transition_system
from treewright.preprocessing.trees import AbstentionError, ProgramError

NAMES = ["f", "and", "next_to:t", "3d", "module", "span", "मौसम", "a--b", "#x", "program", "F"]
KEYS = ["city", "first-name", "as", "items", "words", "value"]
STRINGS = ["Oslo", "new york", "it's", 'a "b"', "北京", "4 pm", "(x)", "c:\\d", "-- no", "", "OSLO", "new_york"]
SENTENCE_TEXT = 'oslo New York it\'s a "b" 北京 4pm (x) 7 2.5 all'

NOTATIONS = {
    "sexp": (Sexp, SexpStyle()),
    "calls": (Calls, CallStyle(quote="'")),
    "intents": (Intents, IntentStyle(intent_prefix="IN:", slot_prefix="SL:")),
    "json": (Json, JsonStyle(calls={ROOT: Envelope(name="name", arguments="arguments"), "city": Envelope(name="op")})),
}


def generate_program(name, rng, depth=0, parent_key=ROOT):
    def generate_value(key=None):
        return generate_program(name, rng, depth + 1, key or parent_key)._replace(key=key)

    if depth and (depth > 2 or rng.random() < 0.6):
        if name == "intents" or rng.random() < 0.6:
            return ProgramNode("string", rng.choice(STRINGS))
        return make_atom(rng.choice(["7", "2.5", "-1", "true", "null", *(["all", "$0"] if name != "json" else [])]))
    if name in ("json", "calls") and rng.random() < 0.2:
        return ProgramNode("list", "", tuple(generate_value() for _ in range(rng.randint(0, 2))))
    positional = [generate_value() for _ in range(rng.randint(0, 3) if name in ("sexp", "calls") else 0)]
    keys = (rng.choices if name == "intents" else rng.sample)(KEYS, k=rng.choice([0, 0, 1, 2]))
    children = (*positional, *map(generate_value, keys))
    if name == "json" and parent_key not in (ROOT, "city"):
        return ProgramNode("object", "", children)
    return ProgramNode("call", rng.choice(NAMES), children)


def generate_corpus(name, seed, size=12):
    rng, style = random.Random(seed), NOTATIONS[name][1]
    sentences = (" ".join(word for word in SENTENCE_TEXT.split() if rng.random() < 0.9) for _ in range(size))
    targets = [style.spell(generate_program(name, rng)) for _ in range(size)]
    return [
        Use(style.parse(t), SpanMatcher(tokenize_sentence(s, WORD_TEXT_CONFIG), style))
        for t, s in zip(targets, sentences, strict=True)
    ]


def assert_writes_all(language, uses):
    """Each pair has an oracle, which gives its program or an abstention. Returns the fraction of abstentions."""
    systems = [create_transition_system(decoder, language) for decoder in language.decoders]
    abstention_count = 0
    for node, matcher in uses:
        sentence, gold = matcher.sentence, language.read_checked(language.options.spell(node))
        for system in systems:
            actions = system.actions(language.mask(gold, sentence), sentence)
            system.trace(actions)
            try:
                output = language.write(language.unmask(system.build(actions, sentence), sentence))
            except AbstentionError:
                abstention_count += 1
                continue
            assert language.canonical(language.read(output)) == language.canonical(gold)
    return abstention_count / len(systems) / len(uses)


@pytest.mark.parametrize("name", NOTATIONS)
def test_inferred_grammar_reproduces_corpus(name):
    kind, style = NOTATIONS[name]
    corpora = [generate_corpus(name, seed) for seed in range(25)]
    assert fmean(assert_writes_all(kind(infer_grammar(style, uses, {}), style), uses) for uses in corpora) < 0.2


@pytest.mark.parametrize("name", NOTATIONS)
def test_extend_grammar_covers_old_and_new_pairs_and_keeps_comments(name):
    kind, style = NOTATIONS[name]
    abstention_fractions = []
    for seed in range(12):
        old, new = generate_corpus(name, seed, 6), generate_corpus(name, 100 + seed, 8)
        lines = infer_grammar(style, old, {}).source.splitlines()
        lines = [line if "--" in line else f"{line}  -- note {index}." for index, line in enumerate(lines)]
        grammar, added = extend_grammar(kind(parse_grammar("\n".join(lines)), style), new, {})
        assert added
        abstention_fractions.append(assert_writes_all(kind(grammar, style), [*old, *new]))
        assert all(line[line.index("--") :] in grammar.source for line in lines)
        assert extend_grammar(kind(grammar, style), [*old, *new], {})[1] == []
    assert fmean(abstention_fractions) < 0.3


def test_extend_grammar_accepts_handwritten_layout():
    source = "module M { top = f(pair, span) | g()  pair = (span a, span) }"
    style = CallStyle()
    targets = ["f(pair(x, y), z)", "f(h(x), 'y')", "g(k=x)", "f(pair(x, y, z), z)"]
    uses = [
        Use(style.parse(target), SpanMatcher(tokenize_sentence("x y z", WORD_TEXT_CONFIG), style)) for target in targets
    ]
    grammar, _ = extend_grammar(Calls(parse_grammar(source), style), uses, {})
    assert assert_writes_all(Calls(grammar, style), uses) == 0


@pytest.mark.parametrize("name", NOTATIONS)
def test_notation_reads_or_rejects_mutated_text_and_tokens(name):
    kind, style = NOTATIONS[name]
    uses, rng, rejected_count = generate_corpus(name, 0, 30), random.Random(1), 0
    language = kind(infer_grammar(style, uses, {}), style)
    for node, matcher in uses * 20:
        text, tokens = list(style.spell(node)), language.to_tokens(language.typed(node, matcher))
        text[rng.randrange(len(text))] = rng.choice([*"()[]{}'\",:=\\ ", ""])
        tokens[rng.randrange(len(tokens))] = rng.choice([*tokens, "(", ")", ""])
        try:
            tree = language.read_checked("".join(text))
        except ProgramError:
            rejected_count += 1
        else:
            assert language.canonical(language.read(language.write(tree))) == language.canonical(tree)
        try:
            language.write(language.unmask(language.from_tokens(tokens), matcher.sentence))
        except ProgramError:
            rejected_count += 1
    assert 200 < rejected_count < 1200


@pytest.mark.parametrize(
    ("name", "opening"), [("sexp", "(f "), ("calls", "f("), ("intents", "[IN:A [SL:B "), ("json", "[")]
)
def test_notation_rejects_deep_nesting(name, opening):
    kind, style = NOTATIONS[name]
    with pytest.raises(ProgramError, match="deeper"):
        kind(infer_grammar(style, generate_corpus(name, 0), {}), style).read_checked(opening * 20_000)
