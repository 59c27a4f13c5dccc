import json
import re
from itertools import product

import numpy as np
import pytest

import treewright
from treewright.models.augmentation.recombination import generate_recombined_rows
from treewright.models.training.trainer import Trainer
from treewright.preprocessing.corpora.splits import read_split
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.transitions.asdl import AsdlSystem

# The program of each phrase. No corpus sentence has more than two phrases.
PHRASES = {f"from {name}": f"sender('{name}')" for name in ("ada", "bo li", "cy")}
PHRASES |= {f"not about {topic}": f"not(subject('{topic}'))" for topic in ("tax", "the big launch")}
PHRASES |= {f"about {topic}": f"subject('{topic}')" for topic in ("tax", "the big launch", "rent")}
PHRASES |= {"unread": "is_new()", "starred": "has_star()"}


def build_program(text):
    verb, rest = text.split(" ", 1)
    phrases = re.findall(r"from (?:bo li|\w+)|(?:not )?about (?:the big launch|\w+)|unread|starred", rest)
    assert " ".join(phrases) == rest
    return f"{verb}(and({', '.join(PHRASES[phrase] for phrase in phrases)}))"


@pytest.fixture(scope="module")
def mail(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mail")
    texts = [" ".join(parts) for parts in product(("show", "count"), PHRASES, PHRASES) if parts[1] != parts[2]]
    lines = (json.dumps({"text": text, "target": build_program(text)}) + "\n" for text in texts[::4])
    (directory / "pairs.jsonl").write_text("".join(lines))
    config = treewright.init(directory / "pairs.jsonl", directory, notation="calls").config
    recipe = treewright.load_config(config).recipe
    return config, build_split(read_split(recipe.corpus, "train"), recipe.examples)


@pytest.mark.parametrize("decoder", ["asdl", "tree", "sequence"])
def test_recombine_generates_correct_programs(mail, decoder):
    config, split = mail
    recipe = treewright.load_config(config, [f"model.decoder={decoder}", "train.recombine=0"]).recipe
    system = Trainer(recipe, split, None).network.automaton.system
    augmented = generate_recombined_rows(split.table, system, decoder, 0)
    rows = {" ".join(row["words"]): row[decoder] for row in augmented.select(["words", decoder]).to_pylist()}
    for text, steps in rows.items():
        sentence = tokenize_sentence(text, recipe.examples.text)
        tree = system.language.mask(system.language.read(build_program(text)), sentence)
        for step, expected in zip(steps, system.oracle(tree, sentence), strict=True):
            assert step == expected._asdict() | {"position": step["position"]}, text  # a value may occur twice
            assert step["position"] == expected.position == -1 or sentence.words[step["position"]] == expected.value
    assert max(len(re.findall("from|about", text)) for text in rows) > 2
    assert len(rows) > 3 * split.table.num_rows


def test_recombine_does_not_swap_value_that_determines_constant(tmp_path):
    countries = {"oslo": "no", "bergen": "no", "lima": "pe", "cusco": "pe"}
    trips = list(product(countries, ("ada", "bo", "cy", "di")))
    lines = (f"send {who} to {city}\tsend('{who}', '{city}', '{countries[city]}')\n" for city, who in trips[1:])
    (tmp_path / "pairs.tsv").write_text("".join(lines))
    recipe = treewright.load_config(treewright.init(tmp_path / "pairs.tsv", tmp_path).config).recipe
    split = build_split(read_split(recipe.corpus, "train"), recipe.examples)
    augmented = generate_recombined_rows(
        split.table, AsdlSystem(load_language(recipe.examples.language)), "asdl", 0
    ).to_pylist()
    triples = {(row["words"][3], row["words"][1], row["asdl"][-1]["value"]) for row in augmented}
    assert triples == {(city, who, countries[city]) for city, who in trips}


@pytest.mark.parametrize(("overrides", "share"), [([], 0.8), (["train.recombine=0"], 0)])
def test_recombine_preserves_epoch_size(mail, overrides, share):
    config, split = mail
    dataset, second_dataset = (
        Trainer(treewright.load_config(config, overrides).recipe, split, None).dataset for _ in "12"
    )
    assert np.array_equal(dataset.sources.words.values, second_dataset.sources.words.values)  # as on every worker
    items = np.concatenate(dataset.plan(8, np.random.default_rng(0)))
    assert len(items) == dataset.size == split.table.num_rows
    assert (items >= dataset.size).mean() == pytest.approx(share, rel=0.2)


@pytest.mark.parametrize("setting", [{"language": "python"}, {"language": "sql"}, {"encoder": "graph"}])
def test_recombine_skips_rows_with_table_graph_or_no_swappable_span(make_training, setting):
    baseline, augmented = (
        make_training(train={"recombine": fraction}, **setting)[0].train_epoch(1) for fraction in (0, 0.8)
    )
    assert baseline["loss"] == augmented["loss"]
