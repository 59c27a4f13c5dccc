"""F-strings keep their meaning through text and tokens. Run these under every supported version of Python."""

import random
import sys

import pytest

from treewright.preprocessing.config import LanguageConfig, TextConfig
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.transitions.registry import create_transition_system
from treewright.preprocessing.trees import ProgramError

PYTHON = load_language(LanguageConfig(name="python"))
requires_pep_701 = pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax requires Python 3.12")


def assert_round_trip(source, text="format it"):
    """Returns the written source."""
    sentence, tree = tokenize_sentence(text, TextConfig(split="code")), PYTHON.read_checked(source)
    for decoder in PYTHON.decoders:
        system = create_transition_system(decoder, PYTHON)
        actions = system.actions(PYTHON.mask(tree, sentence), sentence)
        assert PYTHON.unmask(system.build(actions, sentence), sentence) == tree, (source, decoder)
    written = PYTHON.write(tree)
    assert PYTHON.read(written) == tree, source
    return written


@pytest.mark.parametrize(
    "source",
    [
        '''f"{d['k']}"''',
        '''f"{' '.join(words)} and {'a  b'}"''',
        '''f"{x:{'>'}10} {y:'^5}"''',
        '''f"{b'a'}\\\\"''',
        '''f"""{f"{d['k']}"}"""''',
        """f'''{d['k']} it's "q"'''""",
        """f'''{f\"""{f"{f'{x}'}"}\"""}'''""",
        r"f'{x:\x7bm²\x7d}'",
        r"f'{x:\n}\t{{}}'",
        "f'{ {1: 2}[1]} {(lambda: 1)()} {(a if b else c)!r:}'",
    ],
)
def test_write_fstring_is_identical_on_every_version(source):
    assert assert_round_trip(source) == source


def test_to_tokens_does_not_split_at_nested_quotes():
    assert PYTHON.to_tokens(PYTHON.read("""f'id {d["k"]}'""")) == ['f"', "id", "{d['k']}", '"']


@pytest.mark.parametrize(
    "source",
    [
        '''f"{'\t'.join(x)}"''',
        """f'''{f\"""a\n{x}\"""}'''""",
        "f'a {x=}'",
        r"f'{x:\N{DEGREE SIGN}>4}'",
        r"f'{x:\N{DEGREE SIGN}}'",
    ],
)
def test_fstring_round_trip_with_whitespace_debug_fields_and_named_escapes(source):
    assert_round_trip(source)


@requires_pep_701
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("f'{d['k']}'", '''f"{d['k']}"'''),
        (r"f'{'\n'.join(x)}'", r'''f"{'\n'.join(x)}"'''),
        ("f'{x # comment\n}'", "f'{x}'"),
    ],
)
def test_write_fstring_does_not_reuse_quotes(source, expected):
    assert assert_round_trip(source) == expected


@requires_pep_701
def test_raw_string_marker_survives_inside_fstring():
    assert_round_trip(r"""f'{s.split(r"\n")}'""", r"split s at '\n'")


@requires_pep_701
def test_fstring_round_trip_with_six_levels_of_nesting():
    assert_round_trip("f'{f'{f'{f'{f'{f'{x}'}'}'}'}'}'")


def generate_literal(rng, depth):
    def generate_text():
        return "".join(
            rng.choices(["a", " ", "'", '"', "\\'", "\\\\", "\\n", "'''", "#", "(", "é", "a.b"], k=rng.randrange(3))
        )

    def generate_field():
        value = generate_literal(rng, depth - 1) if rng.random() < 0.5 else "a.b"
        suffix = rng.choice(["", "", "!r", "=", f":{generate_text()}", ":>{w}"])
        return f"{{{rng.choice([value, f'd[{value}]'])}{suffix}}}"

    quote = rng.choice(["'", '"', "'''", '"""'])
    if not depth:
        return f"{quote}{generate_text()}{quote}"
    parts = [rng.choice([generate_text, generate_field, lambda: "{{"])() for _ in range(rng.randrange(4))]
    return f"f{quote}{''.join(parts)}{quote}"


@pytest.mark.filterwarnings("ignore:::<treewright program>")
def test_random_fstrings_round_trip():
    rng, valid_count = random.Random(0), 0
    for _ in range(600):
        source = generate_literal(rng, rng.randint(1, 2))
        try:
            PYTHON.read(source)
        except ProgramError:
            continue
        valid_count += 1
        assert_round_trip(source)
    assert valid_count > 200
