import ast
import importlib
import inspect
import math
import os

import pytest

from treewright.preprocessing.config import LanguageConfig, TextConfig
from treewright.preprocessing.corpora.conala import read_conala
from treewright.preprocessing.corpora.django import read_django
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.languages.python import tokenize_for_bleu
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.transitions.registry import create_transition_system
from treewright.preprocessing.trees import ProgramError, Tree

pytestmark = pytest.mark.filterwarnings("ignore:::<treewright program>")

PYTHON = load_language(LanguageConfig(name="python"))
SYSTEMS = [create_transition_system(decoder, PYTHON) for decoder in PYTHON.decoders]

ALL_SYNTAX = r"""
import a.b as c, d
from . import *
from ..e.f import g
@h
class A(B, *c, metaclass=M, **k):
    x: int = 1
    (y): list[int] = []
    def f(a, b=1, /, c: int = 2, *d: int, e, f=3, **g) -> None:
        global x
        nonlocal y
        x = y = [*a, z], b.c, d[1:2, ::3] = yield
        x += yield from {1, 2.5, 3j, 1e999, 1e-07}
        del x
        return {**a, 'two  words ': b'\xff \0', '\ud800\n\\': f'{x!r:>{w}} {{é}}{y!s}{z!a}', '': ...}
async def f(*, a):
    async for x in await y:
        continue
    async with a as b, c:
        pass
    [x async for x in y if z], {x for x in y}, {x: y for x in y}, (x for x in y)
for x in y:
    break
else:
    raise
while (x := lambda: True if False else None):
    assert not a and -b or +c, ~d
if a + b - c * d / e // f % g ** h @ i << j >> k | l ^ m & n:
    raise E from e
elif a == b != c < d <= e > f >= g is h is not i in j not in k:
    with a:
        f(x, y=1)
try:
    x = 1
except E as e:
    pass
finally:
    pass
try:
    pass
except* E:
    pass
match x:
    case 1 | None | -2 | a.b if y:
        pass
    case [a, *b, _] as c:
        pass
    case {'k': A(b, c=d), **rest}:
        pass
"""
FRAGMENTS = [
    *["else:", "try:", "finally:", "elif x:", "except:", "except (A, B) as e:", "except* E:", "@a.b(c)", "if x:"],
    *["for x in y:", "async for x in y:", "while x:", "with a as b:", "async with a:", "class A(B):", "match x:"],
    *["def f(a, *b) -> c:", "async def f():", "case [a] if b:", "else:\n    x = 1\n    y", "except E:\n    pass"],
    *["elif x:\n    if y:\n        z", "try:\n    x", "case 1:\n    x"],
]


def make_sentence(text):
    return tokenize_sentence(text, TextConfig(split="code", max_words=4096))


def round_trip(source, text="do it", systems=SYSTEMS):
    """Round-trip `source` through tree and actions, and return the written text."""
    sentence, tree = make_sentence(text), PYTHON.read_checked(source)
    masked = PYTHON.mask(tree, sentence)
    for system in systems:
        assert PYTHON.unmask(system.build(system.actions(masked, sentence), sentence), sentence) == tree
    return PYTHON.write(tree)


def has_same_ast(left, right):
    return ast.dump(ast.parse(left)).replace(", kind='u'", "") == ast.dump(ast.parse(right))


def test_grammar_matches_ast_module():
    assert has_same_ast(ALL_SYNTAX, round_trip(ALL_SYNTAX))
    families = (ast.stmt, ast.expr, ast.pattern, ast.operator, ast.unaryop, ast.cmpop, ast.boolop)
    newer_nodes = {"TypeAlias", "TemplateStr", "Interpolation"}
    classes = {kind.__name__ for family in families for kind in family.__subclasses__()} - newer_nodes
    assert classes <= {type(node).__name__ for node in ast.walk(ast.parse(ALL_SYNTAX))}
    used = {node.constructor for source in (ALL_SYNTAX, *FRAGMENTS) for node in PYTHON.read(source).walk()}
    assert PYTHON.grammar.constructors.keys() - used == {"RawStr"}


@pytest.mark.parametrize("fragment", FRAGMENTS)
def test_fragment_round_trips(fragment):
    assert round_trip(fragment) == fragment


@pytest.mark.parametrize(
    ("source", "written"),
    [("   else :  # why\n", "else:"), ("\n  if a :\r\n    b\r\n", "if a:\n    b"), ("match (x)", "match(x)")],
)
def test_read_normalizes_whitespace(source, written):
    assert round_trip(source) == written


@pytest.mark.parametrize(
    "source",
    [
        *["", "# nothing", "x = (", "print 'a'", "x\0", "0x" + "f" * 5000, "type X = int", "def f[T](): pass"],
        # Each has more than one clause, and reading only one would drop code.
        *["@a\n@b", "@a\ndef f():", "if a:\n  b\nelse:", "if a:\n  if b:", "x\nif a:", "elif a: b\nelse: c"],
        *["except A: a\nexcept B:", "except A: a\nfinally: b", "try: a\nexcept B:", "case 1: a\ncase 2:", "else: a\nb"],
        *["match a:\n case 1: b\n case 2:", "class A:\n  def f():", "elif a: b\nelif c:"],
    ],
    ids=lambda source: source[:30],
)
def test_read_rejects_invalid_python(source):
    with pytest.raises(ProgramError):
        PYTHON.read_checked(source)


def make_name(text):
    return Tree("Name", id=text)


def make_lambda(*parameters):
    return Tree("Expr", value=Tree("Lambda", args=list(parameters), body=make_name("x")))


@pytest.mark.parametrize(
    "tree",
    [
        Tree("Expr", value=make_name("class")),
        Tree("Expr", value=make_name("f(x)")),
        Tree("Expr", value=Tree("Number", value="1+1")),
        Tree("Expr", value=Tree("Bytes", value="語")),
        Tree("Expr", value=Tree("Slice", lower=None, upper=None, step=None)),
        Tree("If", test=make_name("x"), body=[Tree("ElseHeader")], orelse=[]),
        make_lambda(Tree("DefaultParameter", arg="a", default=make_name("x")), Tree("Parameter", arg="b")),
        make_lambda(Tree("DoubleStarParameter", arg="a", annotation=None), Tree("Parameter", arg="b")),
        make_lambda(Tree("Star")),
    ],
)
def test_write_rejects_invalid_tree(tree):
    with pytest.raises(ProgramError):
        PYTHON.write(tree)


@pytest.mark.parametrize(
    ("text", "source", "masked"),
    [
        ("split `s` at '\\n'", "s.split('\\n')", "var_0.split('str_0')"),
        ("zip `[1, 2]` with `a.b`", "zip([1, 2], a.b)", "zip(seq_0, var_0)"),
        ("name is the 'name' key, or its 'size'", "name = d['name'].size", "name = d['str_0'].str_1"),
        ("match raw string '\\bx\\1'", "match(r'\\bx\\1')", "match('str_0')"),
        ("decode `b'\\xff'`", "b'\\xff'.decode()", "b'str_0'.decode()"),
    ],
)
def test_quoted_text_is_masked_and_restored(text, source, masked):
    assert PYTHON.write(PYTHON.mask(PYTHON.read(source), make_sentence(text))) == masked
    assert has_same_ast(source, round_trip(source, text))


@pytest.mark.parametrize(("copy", "count"), [(True, 5), (False, 9)])
def test_dotted_name_is_copied_in_one_step(copy, count):
    python = load_language(LanguageConfig(name="python", options={"copy_expressions": copy}))
    sentence = make_sentence("self.a is os.sep")
    tree = python.read("self.a = os.sep")
    assert len(SYSTEMS[0].actions(python.mask(tree, sentence), sentence)) == count
    assert python.unmask(python.mask(tree, sentence), sentence) == tree


def test_unmask_never_executes_quoted_text(tmp_path):
    code = f"open({os.fspath(tmp_path / 'made')!r}, 'w')"
    sentence = make_sentence(f"print `{code}`")
    assert PYTHON.write(PYTHON.unmask(PYTHON.read("str_0"), sentence)) == code
    assert ast.literal_eval(PYTHON.write(PYTHON.unmask(PYTHON.read("'str_0'"), sentence))) == code
    with pytest.raises(ProgramError):
        PYTHON.write(PYTHON.unmask(PYTHON.read("x.str_0"), sentence))
    assert not list(tmp_path.iterdir())


def test_suits_rejects_placeholder_missing_from_sentence():
    sentence = make_sentence("sort `x`")
    assert [PYTHON.suits(PYTHON.read(code), sentence) for code in ("f(var_0)", "f(var_1)", "'a str_0'")] == [
        True,
        False,
        False,
    ]


def test_bleu_matches_reference_values():
    assert tokenize_for_bleu("x.getHTML_a(\"é\",'b2C')") == [*"x.", "get", "HTML_a", *"(`é`,`", "b2C", *"`)"]
    assert PYTHON.corpus_scores(["f('a', b)"], ['f( "a",b )']) == {"bleu": pytest.approx(100)}
    precision, brevity = (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25, math.exp(1 - 7 / 5)
    assert PYTHON.corpus_scores(["a b c d e", "f g"], ["a b c d x", None]) == {
        "bleu": pytest.approx(100 * precision * brevity)
    }
    assert load_language(LanguageConfig(name="python", options={"main_measure": "bleu"})).main_measure == "bleu"


@pytest.mark.parametrize("module", ["dataclasses", "asyncio.tasks", "traceback"])
def test_standard_library_round_trips(module):
    for statement in ast.parse(inspect.getsource(importlib.import_module(module))).body:
        source = ast.unparse(statement)
        assert has_same_ast(source, round_trip(source, systems=SYSTEMS[:1]))


@pytest.mark.parametrize(
    ("read", "corpus", "sizes"),
    [
        (read_django, "django", {"train": 16_000, "dev": 1000, "test": 1805}),
        (read_conala, "conala", {"train": 2379, "test": 500}),
    ],
)
def test_corpus_programs_round_trip(data_dir, read, corpus, sizes):
    for split, size in sizes.items():
        pairs = list(read(data_dir / corpus, split))
        assert len(pairs) == size
        for index, pair in enumerate(pairs):
            written = round_trip(pair.target, pair.text, SYSTEMS[: 1 if index % 10 else 3])
            assert PYTHON.read(written) == PYTHON.read(pair.target)


def test_read_ignores_trailing_colon_in_comment():
    assert PYTHON.read("if x: y  # so:") == PYTHON.read("if x: y")
    assert PYTHON.read("if x:  # so:").constructor == "IfHeader"


def test_mask_does_not_mutate_tree():
    tree = PYTHON.read("f(a.b, ['q', z])")
    assert PYTHON.write(PYTHON.mask(tree, make_sentence("call f with a.b and 'q'"))) == "f(a.b, ['str_0', z])"
    assert tree == PYTHON.read("f(a.b, ['q', z])")
