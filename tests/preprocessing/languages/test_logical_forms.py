import random

import pytest

from treewright.preprocessing.config import LanguageConfig, TextConfig
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.transitions.registry import create_transition_system
from treewright.preprocessing.trees import ProgramError

SENTENCE = tokenize_sentence("a question", TextConfig())


def make_language(name, **options):
    return load_language(LanguageConfig(name=name, options=options))


def read_forms(directory, pattern):
    lines = [line for path in sorted(directory.glob(pattern)) for line in path.read_text().splitlines()]
    return [line.split("\t")[1] for line in lines]


@pytest.mark.parametrize(
    ("name", "options", "files", "count"),
    [
        ("lambda", {"outer_brackets": False}, "geo/t*.txt", 880),
        ("lambda", {}, "atis/*.txt", 5373),
        ("prolog", {}, "jobs/t*.txt", 640),
    ],
)
def test_corpus_forms_round_trip_through_actions(data_dir, name, options, files, count):
    target = make_language(name, **options)
    ordered = make_language(name, order_conjuncts=True, first_heads=["flight", "from", "job"])
    systems = [create_transition_system(decoder, target) for decoder in target.decoders]
    assert len(read_forms(data_dir, files)) == count
    for form in set(read_forms(data_dir, files)):
        tree = target.read_checked(form)
        for system in systems:
            assert target.write(system.build(system.actions(tree, SENTENCE), SENTENCE)) == form
        assert target.judge(tree, ordered.mask(tree, SENTENCE), SENTENCE)["exact_match"]


def test_raw_jobs_forms_round_trip(data_dir):
    prolog = make_language("prolog", compact=True, rename_variables=True, order_conjuncts=True)
    trees = [prolog.read_checked(form) for form in read_forms(data_dir, "jobs/raw/*.tsv")]
    assert len(trees) == 640
    for tree in trees:
        assert prolog.read(prolog.write(tree)) == tree
        assert prolog.judge(tree, prolog.mask(tree, SENTENCE), SENTENCE)["exact_match"]


@pytest.mark.parametrize(
    ("name", "options", "text", "written"),
    [
        ("lambda", {}, "lambda $0 e (< (len $0) 9:i)", "( lambda $0 e ( < ( len $0 ) 9:i ) )"),
        ("lambda", {"outer_brackets": False}, "(size c0)", "size c0"),
        ("lambda", {"outer_brackets": False}, " al0\n", "al0"),
        ("prolog", {}, "job(A), \\+loc(A,'new york').", "job ( A ) , \\+ loc ( A , 'new york' )"),
        (
            "prolog",
            {"compact": True},
            "f(_1, (g(c++), \\+ (h(1.5), h('it''s, ('))))",
            "f(_1,(g(c++),\\+((h(1.5),h('it''s, (')))))",
        ),
        ("prolog", {"compact": True}, "a(x), b(x); c(x)", "(a(x),b(x));c(x)"),
    ],
)
def test_write_normalizes_formatting(name, options, text, written):
    target = make_language(name, **options)
    tree = target.read_checked(text)
    assert target.write(tree) == written
    assert target.from_tokens(target.to_tokens(tree)) == tree


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("lambda", "", "empty"),
        ("lambda", "( f x", "never closed"),
        ("lambda", "f x )", "closes nothing"),
        ("lambda", "( f )", "a name and then its arguments"),
        ("lambda", "exists x ( f x )", r"written `\( exists \$0 BODY \)`"),
        ("prolog", "job(A", "expected `\\)` but found the end"),
        ("prolog", "job(A) loc(A)", "found `loc`"),
        ("prolog", "job('a)", "expected an argument"),
    ],
)
def test_read_rejects_malformed_form(name, text, message):
    with pytest.raises(ProgramError, match=message):
        make_language(name).read_checked(text)


E, Q, N = "exact_match", "equivalent", "negation_forgiven"


@pytest.mark.parametrize(
    ("name", "gold", "predicted", "right"),
    [
        ("lambda", "and (f a) (g b)", "and (g b) (f a)", {E, Q, N}),
        ("lambda", "or (f a) (f b)", "or (f b) (f a)", {Q}),
        ("lambda", "and (f a) (g b)", "and (f a) (g b) (f a)", set()),
        ("lambda", "f a b", "f b a", set()),
        ("lambda", "count $0 (f $0)", "count $1 (f $1)", {Q}),
        ("lambda", "count $0 (the $1 (f $0 $1))", "count $1 (the $0 (f $0 $1))", set()),
        ("lambda", "and (the $1 (f $1)) (min $1 (f $1))", "and (min $2 (f $2)) (the $1 (f $1))", {Q}),
        ("lambda", "count $0 (f $0)", "count $1 (f $0)", set()),
        ("lambda", "and (not (f a)) (g b)", "and (g b) (f a)", {N}),
        ("lambda", "and (not (f a)) (f b)", "and (f b) (not (f a))", {E, Q, N}),
        ("prolog", "f(A,x), f(A,'y')", "f(A,y), f(A,x)", {E, Q, N}),
        ("prolog", "f(A); g(A)", "g(A); f(A)", {Q}),
        ("prolog", "f(A), f(A)", "f(A)", set()),
        ("prolog", "f(A,B), g(B)", "g(_7), f(J,_7)", {Q}),
        ("prolog", "f(A,B)", "f(A,A)", set()),
        ("prolog", "const(C,IBM)", "const(C,Dell)", set()),
        ("prolog", "f(A), \\+ (g(A), h(A))", "h(A), f(A), g(A)", {N}),
        # Every variable is used alike in two triangles and in a hexagon.
        ("prolog", "e(A,B),e(B,C),e(C,A),e(D,E),e(E,F),e(F,D)", "e(A,B),e(B,C),e(C,D),e(D,E),e(E,F),e(F,A)", set()),
    ],
)
def test_judge_computes_match_metrics(name, gold, predicted, right):
    target = make_language(name)
    assert target.judge(target.read(gold), target.read(predicted), SENTENCE) == {key: key in right for key in (E, Q, N)}


def test_judge_equivalence_ignores_conjunct_order_and_variable_names():
    prolog, rng = make_language("prolog"), random.Random(0)
    for _ in range(100):
        edges = [(rng.choice("ef"), rng.randrange(8), rng.randrange(8)) for _ in range(rng.randint(1, 10))]
        names = rng.sample(range(8), 8)
        gold = ",".join(f"{head}(_{a},_{b})" for head, a, b in edges)
        other = ",".join(f"{head}(_{names[a]},_{names[b]})" for head, a, b in rng.sample(edges, len(edges)))
        assert prolog.judge(prolog.read(gold), prolog.read(other), SENTENCE)[Q]


def test_mask_orders_conjuncts_and_renames_variables():
    target = make_language("lambda", order_conjuncts=True, first_heads=["to"], outer_brackets=False)
    tree = target.read("and (day b) (at c) (day a) (to d)")
    assert target.write(target.mask(tree, SENTENCE)) == "and ( to d ) ( at c ) ( day b ) ( day a )"
    assert target.write(tree).startswith("and ( day b )")
    prolog = make_language("prolog", rename_variables=True, compact=True)
    assert prolog.write(prolog.mask(prolog.read("f(_9,_,IBM),g(A,_9)"), SENTENCE)) == "f(A,_,IBM),g(B,A)"
