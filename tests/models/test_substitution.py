"""Subtree substitution, on a small language whose programs can be computed from the text."""

from itertools import count, product
from random import Random

import numpy as np
import pytest

from treewright.models.augmentation.subtree_substitution import substitute_subtrees
from treewright.models.config import Recipe
from treewright.models.training.trainer import Trainer
from treewright.preprocessing.config import LanguageConfig
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.trees import ProgramError

LAMBDA = load_language(LanguageConfig(name="lambda"))
LOCATIONS = ["s0", "the largest state", "the largest state near s0", "the smallest city"]


def build_program(text):
    numbers = count()

    def build_location(words):
        if len(words) == 1:
            return words[0]
        _, extreme, kind, *rest = words
        x = f"${next(numbers)}"
        domain = f"( and ( {kind} {x} ) ( near {x} {build_location(rest[1:])} ) )" if rest else f"( {kind} {x} )"
        return f"( {'argmax' if extreme == 'largest' else 'argmin'} {x} {domain} ( size {x} ) )"

    words = text.split()
    if words[:3] == ["what", "is", "the"] and words[4] == "of":
        return f"( {words[3]} {build_location(words[5:])} )"
    assert words[:3] + words[4:5] == ["how", "many", "big", "in"]
    x = f"${next(numbers)}"
    return f"( count {x} ( and ( {words[3]} {x} ) ( loc {x} {build_location(words[5:])} ) ) )"


# Only "capital" occurs with a location that is not a name.
TEXTS = [f"what is the capital of {location}" for location in LOCATIONS] + [
    "what is the area of s0",
    "how many big lake in s0",
]


def generate_pairs(texts, seed=0):
    pairs = [(tuple(text.split()), LAMBDA.read(build_program(text))) for text in texts]
    return [
        (" ".join(words), LAMBDA.write(tree)) for words, tree in substitute_subtrees(pairs, LAMBDA, 300, Random(seed))
    ]


def test_substitute_generates_correct_programs_with_ordered_variables():
    generated = dict(generate_pairs(TEXTS))
    assert generated == {text: build_program(text) for text in generated}
    prefixes = ["what is the area of", "how many big lake in"]
    assert generated.keys() >= {f"{prefix} {location}" for prefix, location in product(prefixes, LOCATIONS[1:])}
    assert "what is the capital of the largest state near the smallest city" in generated
    assert generated.keys().isdisjoint(TEXTS)


def test_substitute_keeps_entities_aligned_with_sentence():
    texts = [*TEXTS, "what is the area of the largest state near s1", "what is the capital of s1"]
    pairs = [(tuple(text.split()), LAMBDA.read(build_program(text))) for text in texts]
    pairs.append((("from", "s0", "to", "s1"), LAMBDA.read("( and ( from s0 ) ( to s1 ) ( near s1 ) )")))
    for words, tree in substitute_subtrees(pairs, LAMBDA, 500, Random(0)):
        names = [word for word in words if word in ("s0", "s1")]
        assert sorted(names) == sorted({node["entity"] for node in tree.walk() if node.constructor == "Entity"})


def test_substitute_is_deterministic_per_seed():
    assert generate_pairs(TEXTS) == generate_pairs(TEXTS) != generate_pairs(TEXTS, seed=1)
    assert generate_pairs(TEXTS[-2:]) == generate_pairs([]) == []


@pytest.mark.parametrize(
    "form",
    [
        "( lambda $0 e ( exists $1 ( and ( f $1 $0 ) ( g ( the $2 ( h $2 $0 ) ) ) ) ) )",
        "( capital ( the $1 ( state $1 ) ) )",
        "( count $v0 ( f $v0 $free ) )",
    ],
)
def test_with_names_restores_variable_names(form):
    tree = LAMBDA.read(form)
    assert LAMBDA.with_names(LAMBDA.without_names(tree), tree) == tree


def test_with_names_rejects_unbound_variable():
    tree = LAMBDA.read("( count $0 ( state $0 ) )")
    with pytest.raises(ProgramError, match="no binder"):
        LAMBDA.with_names(LAMBDA.without_names(tree)["body"], tree)


@pytest.mark.parametrize("decoder", ["asdl", "tree", "sequence"])
def test_training_samples_substituted_pairs(decoder):
    recipe = Recipe(examples={"language": {"name": "lambda"}}, model={"decoder": decoder}, train={"recombine": 0.5})
    training = Trainer(
        recipe, build_split([Pair(text, build_program(text)) for text in TEXTS * 20], recipe.examples), None
    )
    dataset, random = training.dataset, np.random.default_rng(0)
    items = np.concatenate([batch for _ in range(20) for batch in dataset.plan(8, random)])
    rows = len(dataset.targets.steps.lengths)  # too few augmented pairs to reach the requested fraction
    assert 0.1 < (items >= dataset.size).mean() == pytest.approx(1 - dataset.size / rows, abs=0.03)
    assert np.isfinite(training.train_epoch(1)["loss"])
