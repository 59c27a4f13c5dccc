import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.sentences import Table
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.utils.errors import ExampleError


def make_sentence(text, split, table=None, **keys):
    return tokenize_sentence(text, TextConfig(split=split, **keys), table)


@pytest.mark.parametrize(
    ("split", "text", "words"),
    [
        ("spaces", " which\u00a0state,  s0?\n", "which state, s0?"),
        ("words", "At 4pm: 18,797 (AT&T)", "At 4 pm : 18 , 797 ( AT & T )"),
        ("words", "東京の人口 in 2020年", "東 京 の 人 口 in 2020 年"),
        ("words", "\ufeffcafe\u0301 हिन्दी", "café हिन्दी"),
        ("code", "call self.cache.get with 1.5.", "call self.cache.get [ self cache get ] with 1.5 ."),
        ("code", "from ..base import x", "from ..base [ base ] import x"),
        ("code", "don't drop `df`'s rows", "don ' t drop var_0 ' s rows"),
    ],
)
def test_split_sentence_without_normalize_keeps_stored_tokenization(split, text, words):
    assert make_sentence(text, split, normalize=False).words == tuple(words.split())


def test_split_sentence_assigns_one_placeholder_per_quoted_value():
    sentence = make_sentence(
        """in `a.b` swap "it's" for r'\\d', `[1, 2]` for \u201cx\u201d and `"it's"` for ''""", "code"
    )
    assert sentence.markers == {
        "var_0": "a.b",
        "str_0": "it's",
        "str_1": "\\d",
        "seq_0": "[1, 2]",
        "str_2": "x",
        "str_3": "",
    }
    assert sentence.words.count("str_0") == 2


def test_placeholder_never_collides_with_word():
    assert make_sentence("set var_0 to `x`", "code").markers == {"var_1": "x"}


def test_lowercase_preserves_text_and_spans():
    sentence = make_sentence("İzmir AT&T", "words", Table("t", ("Pop_2020 (m)", "")), lowercase=True)
    assert sentence.words[1:] == ("at", "&", "t")
    assert [sentence.text[start:end] for start, end in sentence.spans] == ["İzmir", "AT", "&", "T"]
    assert sentence.column_words == (("pop", "2020", "(", "m", ")"), ("_",))


@pytest.mark.parametrize("split", ["spaces", "words", "code"])
@pytest.mark.parametrize(
    ("text", "cause"), [(" \t", "empty"), ("'a " * 30_000, "max_words"), ("a" * 200_000, "limit")], ids=range(3)
)
def test_split_sentence_rejects_empty_and_oversized_input(split, text, cause):
    with pytest.raises(ExampleError, match=cause):
        make_sentence(text, split)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("ab1. '\"`\\\n語\u0301"), st.sampled_from(["spaces", "words", "code"]))
def test_split_sentence_covers_every_non_whitespace_character(text, split):
    text += " x"
    sentence = make_sentence(text, split)
    covered = {index for start, end in sentence.spans for index in range(start, end)}
    assert covered >= {index for index, char in enumerate(text) if not char.isspace()}
    assert len(sentence.words) == len(sentence.spans)
    assert all(word.split() == [word] for word in sentence.words)
    assert set(sentence.markers) <= set(sentence.words)
