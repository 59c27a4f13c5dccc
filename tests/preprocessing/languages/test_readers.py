"""For any input, a reader returns a tree that round-trips or raises ProgramError."""

import json
import random
import re

import pytest

from treewright.preprocessing.config import LanguageConfig
from treewright.preprocessing.corpora.conala import read_conala
from treewright.preprocessing.corpora.django import read_django
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.trees import ProgramError
from treewright.utils.errors import TreewrightError

pytestmark = pytest.mark.filterwarnings("ignore:::<treewright program>")

SEEDS = {
    "lambda": ["( lambda $0 e ( and ( f $0 a ) ( not ( > ( g $0 ) 1:i ) ) ) )", "argmax $1 ( f $1 ) b"],
    "prolog": ["answer(A,(job(A),\\+ (f(A,'x y');g(A,c++)))).", 'f ( A ) , g ( "b" , 1.5 )'],
    "python": [
        "elif x[1:] in f'{a!r}': return *b, c",
        "@d(k=b'')",
        "except* E as e:",
        "match x:",
        "case {1: a}:",
        "def f(a, /, *b):",
    ],
    "sql": ["SELECT MAX([a]) FROM \"t\" WHERE b = 'it''s' COLLATE NOCASE AND `c` > REPLACE('1,0', ',', '');"],
}


@pytest.mark.parametrize("name", SEEDS)
def test_read_round_trips_or_rejects_mutated_programs(name):
    language, rng = load_language(LanguageConfig(name=name)), random.Random(0)
    seeds = [re.findall(r"\w+|.", seed) for seed in SEEDS[name]]
    fragments = [fragment for seed in seeds for fragment in seed] + list("\n\t\\#é\ud800")
    valid_count = 0
    for _ in range(3000):
        tokens = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 2)):
            index = rng.randrange(len(tokens) + 1)
            tokens[index : index + rng.randint(0, 2)] = rng.choices(fragments, k=rng.randint(0, 2))
        try:
            tree = language.read_checked("".join(tokens))
            written = language.write(tree)
        except ProgramError:
            continue
        assert language.read_checked(written) == tree
        valid_count += 1
    assert valid_count > 200


@pytest.mark.parametrize("name", SEEDS)
@pytest.mark.parametrize(
    ("left", "right"), [("( not ", " )"), ("f(", ")"), ("\\+", ""), ("\\'", ""), ("-", ""), ("", "+x")]
)
def test_read_rejects_deeply_nested_program(name, left, right):
    language = load_language(LanguageConfig(name=name))
    with pytest.raises(ProgramError):
        language.read_checked(f"{left * 20_000}( not ( f x ) ){right * 20_000}" + ("" if left[:1] == "(" else "("))


def test_read_conala_falls_back_to_intent_and_groups_by_question(tmp_path):
    record = {"intent": "plain", "rewritten_intent": None, "snippet": "x", "question_id": 7}
    (tmp_path / "conala-train.json").write_text(json.dumps([record, record | {"rewritten_intent": "better"}]))
    assert [(pair.text, pair.group) for pair in read_conala(tmp_path, "train")] == [("plain", "7"), ("better", "7")]
    (tmp_path / "conala-test.json").write_text('[{"intent": "plain"}]')
    with pytest.raises(TreewrightError, match=r"conala-test\.json:1: a record needs"):
        list(read_conala(tmp_path, "test"))


def test_read_django_requires_two_files_of_equal_length(tmp_path):
    (tmp_path / "all.anno").write_text("  one.\n  two.\n")
    with pytest.raises(TreewrightError, match=r"all\.code: cannot read"):
        list(read_django(tmp_path, "train"))
    (tmp_path / "all.code").write_text(" x\n")
    with pytest.raises(TreewrightError, match="has 1 lines"):
        list(read_django(tmp_path, "train"))
