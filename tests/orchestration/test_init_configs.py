"""Training accepts every config that `init` writes, and drops no pair for its length."""

import json
import random

import pytest

import treewright
from treewright.models.training.trainer import Trainer
from treewright.preprocessing.corpora.splits import read_split
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.holdout import Holdout

KEYS = ["..", "a.b", "no", "on", "$", "1", "null", "~", "a: b", "#x", "{}", "${HOME}", "é\u2028", "*", "-", "="]
WORDS = ["oslo", "Lima", "4pm", "2.5", "it's", "wait...", "a,b", "北京", "x@y.io", "[", "%", "twenty", "\\", "no"]
TINY = [f"model.{part}_size=4" for part in ("word", "encoder", "action", "decoder")] + ["train.recombine=0"]


def make_pair(notation, keys, generator):
    value = " ".join(generator.choices(WORDS, k=generator.randint(1, 3)))
    text, name = (
        f"{generator.choice(WORDS)} find {value} {generator.choice(['now', 'now...', 'now?'])}",
        generator.choice("fg"),
    )
    if notation == "json":
        return text, json.dumps({"name": name, "arguments": {generator.choice(keys): {"op": name, keys[0]: value}}})
    if notation == "intents":
        spaced = text.replace("[", "\\[").replace("...", " . . .").replace("4pm", "4 pm")
        return text, f"[IN:{name} {spaced.replace('find', '[SL:X find ]')} ]"
    return text, f"{name}({json.dumps(value, ensure_ascii=False)})" if notation == "calls" else f"({name} {len(value)})"


def write_pairs(path, pairs):
    path.write_text("".join(json.dumps({"text": text, "target": target}) + "\n" for text, target in pairs))


def count_trainable_pairs(config_path):
    """Set up training as `train` does, but without Beam."""
    recipe = treewright.load_config(config_path, TINY).recipe
    split = build_split(read_split(recipe.corpus, "train"), recipe.examples)
    if recipe.corpus.holdout:
        assert all(side.table.num_rows for side in split.hold_out(Holdout.from_corpus(recipe.corpus)))
    training = Trainer(recipe, split, None)
    assert max(map(len, split.table["asdl"].to_pylist())) <= training.model.card.recipe.beam.max_actions
    return training.dataset.size


@pytest.mark.parametrize("seed", range(24))
def test_training_accepts_the_config_that_init_writes(tmp_path, seed):
    generator = random.Random(seed)
    notation, keys = ["json", "intents", "calls", "sexp"][seed % 4], generator.sample(KEYS, 4)
    path = tmp_path / generator.choice(["pairs.jsonl", "no: [1] #x.jsonl", "données.jsonl"])
    write_pairs(path, [make_pair(notation, keys, generator) for _ in range(generator.choice([1, 6, 40]))])
    result = treewright.init(path, tmp_path / "output")
    assert count_trainable_pairs(result.config) == result.kept > 0


@pytest.mark.parametrize("update", [False, True])
def test_init_raises_the_limits_for_a_long_pair(tmp_path, update):
    path, pairs = tmp_path / "pairs.jsonl", [(f"say w{n}", f"say('w{n}')") for n in range(20)]
    write_pairs(path, pairs)
    if update:
        config_path = treewright.init(path, tmp_path / "output").config
        source = config_path.read_text().replace("\ntrain:\n", "\nbeam: {max_actions: 50}\ntrain:\n  max_actions: 50\n")
        config_path.write_text(source)
        assert treewright.load_config(config_path).beam.max_actions == 50
    long_value = " ".join(["la"] * 700)
    write_pairs(path, [*pairs, (f"say {long_value}", f"say('{long_value}')")])
    assert count_trainable_pairs(treewright.init(path, tmp_path / "output", update=update).config) == 21
