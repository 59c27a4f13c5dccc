import random
from contextlib import suppress

import pytest

from treewright.preprocessing.asdl import parse_grammar
from treewright.preprocessing.config import LanguageConfig, TextConfig
from treewright.preprocessing.languages.base import Language, load_language
from treewright.preprocessing.sentences import Table
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.transitions.asdl import REDUCE, AsdlSystem, find_span
from treewright.preprocessing.transitions.base import CLOSE, Action, ActionKind, make_token_action
from treewright.preprocessing.transitions.registry import create_transition_system, generate_actions_per_system
from treewright.preprocessing.transitions.sequence import END
from treewright.preprocessing.trees import ProgramError, check_tree
from treewright.utils.errors import TreewrightError

SENTENCE = tokenize_sentence(
    "x y $0 $1 A 7 a.b and not if ( ) , it's \\+ 'q' \\ é", TextConfig(), Table("t", ("No.", 'the "best"'))
)
EVERY_FEATURE = """
primitive word
primitive prose as string
node = Leaf | One(node only) | Some(node? maybe, node* any, node+ several @unordered) | Product(pair? pair)
     | Tokens(word one, word? maybe, word* any, int+ several)
     | Strings(string one, prose? maybe, string* any, prose+ several)
     | Spans(span one, span? maybe, span* any, span+ several)
     | Columns(column one, column? maybe, column* any, column+ several)
     attributes (int line)
pair = (node left, node right)
"""


class GrammarOnlyLanguage(Language):
    read = write = None


def make_language(name, **options):
    return load_language(LanguageConfig(name=name, options=options))


def make_completion_cost(system):
    """Return a function that computes the minimum number of actions to complete a node after a given move."""
    cost = dict.fromkeys(range(len(system.slots)), 1e9) | {CLOSE: 0}

    def get_move_cost(symbol, after):
        return 1 + cost[after] + cost[system.opens.get(symbol, CLOSE)]

    for _ in range(12):
        for index, slot in enumerate(system.slots):
            cost[index] = min(get_move_cost(*move) for move in list_moves(slot))
    return get_move_cost


def list_moves(slot):
    return [*slot.symbols.items(), *([(None, slot.after_leaf)] if slot.leaf is not None else [])]


def generate_random_walks(system, count):
    """Yield legal action sequences from the beam search tables. Long sequences are biased toward completion."""
    rng, get_move_cost = random.Random(0), make_completion_cost(system)
    for _ in range(count):
        actions, stack = [], [0]
        while stack:
            slot = system.slots[stack.pop()]
            legal = list_moves(slot)
            if slot.contiguous and actions[-1].position + 1 == len(SENTENCE.words):
                legal = legal[:-1]
            if rng.random() < len(actions) / 25:
                min_cost = min(get_move_cost(*move) for move in legal)
                legal = [move for move in legal if get_move_cost(*move) == min_cost]
            symbol, after = rng.choice(legal)
            if symbol is not None:
                actions.append(Action(ActionKind.SYMBOL, symbol))
            elif slot.leaf == ActionKind.TOKEN:
                words = [word for word in SENTENCE.words if system.accepts(slot.primitive, word)]
                actions.append(make_token_action(rng.choice(words), SENTENCE))
            else:
                values = SENTENCE.words if slot.leaf == ActionKind.WORD else SENTENCE.table.columns
                index = actions[-1].position + 1 if slot.contiguous else rng.randrange(len(values))
                actions.append(Action(slot.leaf, values[index], index))
            stack += [index for index in (after, system.opens.get(symbol, CLOSE)) if index != CLOSE]
        yield actions


@pytest.mark.parametrize("name", ["lambda", "prolog", "python", "sql", None])
def test_legal_actions_build_well_typed_tree_and_round_trip(name):
    system = AsdlSystem(make_language(name) if name else GrammarOnlyLanguage(parse_grammar(EVERY_FEATURE), None))
    for actions in generate_random_walks(system, 200):
        tree = system.build(actions, SENTENCE)
        check_tree(tree, system.grammar)
        assert [Action(*step[:3]) for step in system.oracle(tree, SENTENCE)] == actions


@pytest.mark.parametrize(
    ("name", "options"),
    [("lambda", {}), ("lambda", {"outer_brackets": False}), ("prolog", {}), ("prolog", {"compact": True}), ("sql", {})],
)
def test_write_round_trips_any_copied_word(name, options):
    target = make_language(name, **options)
    system = AsdlSystem(target)
    for actions in generate_random_walks(system, 300):
        tree = system.build(actions, SENTENCE)
        reparsed = target.read_checked(target.write(tree))
        assert target.canonical(reparsed) == target.canonical(tree)
        if not any(node.constructor == "And" and len(node["arguments"]) == 1 for node in tree.walk()):
            assert reparsed == tree


def test_python_write_returns_valid_code_or_rejects_tree():
    python = make_language("python")
    system, written = AsdlSystem(python), 0
    for actions in generate_random_walks(system, 1000):
        try:
            source = python.write(python.unmask(system.build(actions, SENTENCE), SENTENCE))
        except ProgramError:
            continue
        python.read_checked(source)
        written += 1
    assert written > 400


@pytest.mark.parametrize("decoder", ["tree", "sequence"])
@pytest.mark.parametrize("name", ["lambda", "prolog", "python"])
def test_token_decoders_build_well_typed_tree_or_raise(name, decoder):
    system = create_transition_system(decoder, make_language(name))
    for actions in generate_random_walks(system, 200):
        assert len(system.trace(actions)) == len(actions)
        with suppress(ProgramError):
            check_tree(system.build(actions, SENTENCE), system.language.grammar)


def get_oracle_steps(decoder, form):
    system = create_transition_system(decoder, make_language("lambda"))
    return [(step.value, step.parent, step.previous) for step in system.oracle(system.language.read(form), SENTENCE)]


def test_asdl_oracle_records_parent_steps():
    expected = [("Not", -1), ("Apply", 0), ("f", 1), ("Variable", 1), ("$0", 3), ("<reduce>", 1)]
    assert get_oracle_steps("asdl", "not (f $0)") == [(*step, index - 1) for index, step in enumerate(expected)]


def test_tree_oracle_resumes_from_parent_step_after_subtree():
    assert get_oracle_steps("tree", "g (f x) y") == [
        *[("g", -1, -1), ("<n>", -1, 0)],
        *[("f", 1, 1), ("x", 1, 2), ("</s>", 1, 3)],
        *[("y", -1, 1), ("</s>", -1, 5)],
    ]


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([Action(ActionKind.SYMBOL, "And"), REDUCE], "not legal in And.arguments"),
        ([Action(ActionKind.SYMBOL, "Not")], "still open"),
        ([Action(ActionKind.SYMBOL, "Entity"), Action(ActionKind.TOKEN, "x"), REDUCE], "after the program is complete"),
    ],
)
def test_trace_rejects_illegal_actions(actions, message):
    with pytest.raises(ProgramError, match=message):
        AsdlSystem(make_language("lambda")).trace(actions)


def test_find_span_matches_whole_words_and_prefers_same_case():
    sentence = tokenize_sentence("us and US states", TextConfig())
    assert (find_span("US", sentence), find_span("Us AND", sentence)) == (range(2, 3), range(2))
    with pytest.raises(ProgramError, match="whole words"):
        find_span("state", sentence)


def test_transition_system_rejects_unsupported_decoder():
    with pytest.raises(TreewrightError, match="use asdl"):
        create_transition_system("tree", make_language("sql"))


def test_transition_systems_share_one_to_tokens_call(monkeypatch):
    python = make_language("python")
    tree, systems = (
        python.read("x = f(a.b, (y, 'q'))"),
        [create_transition_system(name, python) for name in python.decoders],
    )
    separately = [system.actions(tree, SENTENCE) for system in systems]
    to_tokens, written = python.to_tokens, []
    monkeypatch.setattr(python, "to_tokens", lambda tree: written.append(tree) or to_tokens(tree))
    assert list(generate_actions_per_system(systems, tree, SENTENCE)) == separately
    assert written == [tree]


@pytest.mark.parametrize("closing", [0, 1, 2, 3])
def test_sequence_build_repairs_trailing_brackets(closing):
    system = create_transition_system("sequence", load_language(LanguageConfig(name="lambda")))

    def build_from_text(text):
        return system.build([*(make_token_action(token, SENTENCE) for token in text.split()), END], SENTENCE)

    assert build_from_text("( count $0 ( state $0" + " )" * closing) == system.language.read(
        "( count $0 ( state $0 ) )"
    )
    with pytest.raises(ProgramError, match="count"):
        build_from_text("( count $0" + " )" * closing)
