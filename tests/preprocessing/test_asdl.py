import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treewright.preprocessing.asdl import Field, GrammarError, parse_grammar, read_grammar


def test_parse_grammar_supports_every_dialect_feature():
    grammar = parse_grammar(
        """
        module Shop {  -- a comment
          primitive sku, colour  # another
          primitive note as string
          order = Buy(item+ items @unordered, note? gift) | Cancel attributes (int line)
          item = (sku, colour* colours)
        }"""
    )
    assert grammar.root == "order"
    assert [constructor.name for constructor in grammar.types["order"]] == ["Buy", "Cancel"]
    assert grammar.constructors["Buy"].fields == (Field("items", "item", "+", True), Field("gift", "note", "?"))
    assert grammar.constructors["item"].fields == (Field("sku", "sku"), Field("colours", "colour", "*"))
    assert (grammar.primitives["sku"], grammar.primitives["note"]) == ("token", "string")
    assert grammar.attributes == {"order": (Field("line", "int"),)}


def test_parse_grammar_allows_redefining_built_in_primitive():
    assert "constant" not in parse_grammar("a = A(constant c)\nconstant = One | Two").primitives


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", ":1: the grammar declares no type"),
        ("expr = A\n | B(exprr x)", ":2: unknown type 'exprr'.*did you mean 'expr'"),
        ("a = A\nb = A", ":2: constructor 'A' is declared twice"),
        ("a = A\na = B", ":2: type 'a' is already declared on line 1"),
        ("a = A(int x, int x)", "two fields are named 'x'"),
        ("a = A(int x @unordered)", "holds one value"),
        ("a = A(b x)\nb = B(a+ y)", "is infinite"),
        ("primitive p as float\na = A", "unknown primitive 'float'"),
        ("a = A(int x\n", "unexpected end of file"),
        ("a = A\nb = B;", ":2: unexpected ';'"),
    ],
)
def test_parse_grammar_reports_line_and_cause(source, message):
    with pytest.raises(GrammarError, match=message):
        parse_grammar(source)


def test_read_grammar_accepts_bom_and_crlf(tmp_path):
    path = tmp_path / "g.asdl"
    path.write_bytes("-- café\r\na = A(int x)\r\n".encode("utf-8-sig"))
    assert read_grammar(path).constructors["A"].fields == (Field("x", "int"),)
    with pytest.raises(GrammarError, match="missing"):
        read_grammar(tmp_path / "missing")


FRAGMENTS = [
    "a",
    "A",
    "int",
    "=",
    "a = A",
    "|",
    "(",
    ")",
    "(a",
    "*",
    "?",
    ",",
    "\n",
    "--",
    "primitive",
    "as",
    "attributes",
]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*FRAGMENTS, "module", "{", "}", "@unordered", "\0"]), max_size=12))
def test_parse_grammar_succeeds_or_reports_line_for_any_text(pieces):
    try:
        grammar = parse_grammar(" ".join(pieces), "g")
    except GrammarError as error:
        assert int(str(error).split(":")[1]) >= 1
    else:
        assert grammar.types[grammar.root]
