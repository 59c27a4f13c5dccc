import os
import subprocess
import sys

import pytest

from treewright.preprocessing.config import CorpusConfig, LanguageConfig, TextConfig
from treewright.preprocessing.corpora.built_in import CORPORA, CorpusError
from treewright.preprocessing.corpora.splits import get_split_files, read_split
from treewright.preprocessing.holdout import Holdout
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.overlap import normalize_pair


def list_files(directory, names, split, **patterns):
    for name in names.split():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).touch()
    corpus = CorpusConfig(**{key: f"{directory}/{pattern}" for key, pattern in patterns.items()})
    return " ".join(os.path.relpath(file.path, directory) for file in get_split_files(corpus, split))


@pytest.mark.parametrize(
    ("split", "patterns", "expected"),
    [
        ("train", {"train": "*.tsv", "dev": "b.tsv", "test": "c*"}, "a.tsv"),
        ("dev", {"train": "a.tsv", "dev": "*.tsv", "test": "c*"}, "b.tsv"),
        ("test", {"train": "a.tsv", "test": "*.tsv"}, "b.tsv c.tsv"),
        ("train", {"train": "*.tsv", "test": "absent.tsv"}, "a.tsv b.tsv c.tsv"),
    ],
)
def test_split_files_gives_each_file_to_one_split(tmp_path, split, patterns, expected):
    assert list_files(tmp_path, "a.tsv b.tsv c.tsv", split, **patterns) == expected


def test_split_files_excludes_links_to_the_test_file(tmp_path):
    (tmp_path / "gold.txt").touch()
    (tmp_path / "soft.tsv").symlink_to("gold.txt")
    (tmp_path / "hard.tsv").hardlink_to(tmp_path / "gold.txt")
    assert list_files(tmp_path, "a.tsv", "train", train="*.tsv", test="gold.txt") == "a.tsv"
    with pytest.raises(CorpusError, match="belongs to another split"):
        list_files(tmp_path, "", "train", train="s*.tsv", test="gold.txt")


def test_split_files_excludes_a_built_in_dev_and_test_set():
    corpus = CorpusConfig(name="demo", train=f"{CORPORA['demo'].bundled}/*.tsv")
    assert [file.name for file in get_split_files(corpus, "train")] == ["train.tsv"]


@pytest.mark.parametrize("names", ["a.tsv Test.tsv", "timer_train.tsv timer_eval.tsv", "x/a.tsv dev/a.tsv"])
def test_split_files_rejects_an_undeclared_evaluation_file(tmp_path, names):
    with pytest.raises(CorpusError, match=f"{names.split()[1]}, which is named like a dev or test set"):
        list_files(tmp_path, names, "train", train="**/*.tsv")


def test_split_files_accepts_names_that_only_contain_test(tmp_path):
    assert list_files(tmp_path, "test/ab_test.tsv test/b.tsv", "train", train="test/*") == "test/ab_test.tsv test/b.tsv"


def test_holdout_keeps_variants_of_a_sentence_on_one_side():
    corpus = CorpusConfig(train="pairs.tsv", holdout=0.5)
    groups = [
        [
            f"wake zoë at {hour}pm in izmir",
            f"Wake  Zoe\u0308 at {hour} PM in İzmir ?",
            f"WAKE ZOË AT {hour}PM IN IZMIR.",
        ]
        for hour in range(40)
    ]

    def count_sides(holdout):
        return {len(set(map(holdout.contains, variants))) for variants in groups}

    assert count_sides(Holdout.from_corpus(corpus)) == count_sides(Holdout.from_corpus(corpus, 4)) == {1}
    assert count_sides(Holdout.from_corpus(corpus, 3)) == {1, 2}


def test_holdout_of_a_built_in_corpus_is_the_released_one():
    corpus = CorpusConfig(name="demo", holdout=0.1)
    holdout = Holdout.from_corpus(corpus)
    assert sum(pair.line for pair in read_split(corpus, "train") if holdout.contains(pair.text)) == 8579


def test_normalize_pair_ignores_only_what_the_model_ignores():
    language = load_language(LanguageConfig(name="python"))

    def normalize(text, target):
        return normalize_pair(text, target, TextConfig(split="code"), language)

    assert normalize("Call  f with `a`", "f( 'a' )") == normalize("call f with `a`", 'f("a")')
    assert normalize("call f with `a`", "f()") != normalize("call f with `b`", "f()")
    assert normalize("call f", "f()") != normalize("call f", "F()")


def test_normalize_pair_does_not_depend_on_the_hash_seed():
    script = """
from treewright.preprocessing.config import LanguageConfig, TextConfig
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.overlap import normalize_pair
language = load_language(LanguageConfig(name="sql"))
print(normalize_pair("q", "SELECT a FROM t WHERE b = 1 AND c = 2 AND d = 3", TextConfig(), language))
"""
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1
    assert b"SELECT a FROM" not in outputs.pop()
