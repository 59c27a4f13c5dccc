"""A saved model covers its training programs, and needs the parse files that it names."""

import pytest

from treewright.models.config import Recipe
from treewright.models.parser import Parser
from treewright.models.serialization.model_card import read_card, update_card
from treewright.models.serialization.model_directory import write_model
from treewright.models.training.trainer import Trainer
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.syntax.treebank_files import ParseFileError

SIZES = {"word_size": 4, "encoder_size": 4, "action_size": 4, "decoder_size": 4}


def save_untrained_model(recipe, pairs, directory):
    training = Trainer(recipe, build_split(pairs, recipe.examples), None)
    write_model(training.model, directory)
    return training


@pytest.mark.parametrize(
    ("argument_count", "beam", "expected_limit"), [(1, {}, 200), (396, {}, 500), (396, {"max_actions": 200}, 200)]
)
def test_training_keeps_long_program_and_sets_beam_limit(tmp_path, argument_count, beam, expected_limit):
    recipe = Recipe(examples={"language": {"name": "lambda"}}, model=SIZES | {"decoder": "sequence"}, beam=beam)
    pairs = [Pair("short", "( f a )"), Pair("long", f"( f {'a ' * (argument_count + 2)})")]
    assert save_untrained_model(recipe, pairs, tmp_path).dataset.size == 2
    assert Parser.load(tmp_path).beam.max_actions == expected_limit
    update_card(tmp_path, recipe=recipe)  # as after a run on a worker
    assert read_card(tmp_path).recipe.beam.max_actions == expected_limit


def test_parser_requires_parse_files_unless_any_syntax(tmp_path):
    paths = {word: tmp_path / f"{word}.conllu" for word in ("dogs", "cats")}
    for word, path in paths.items():
        path.write_text(f"1\t{word}\t_\t_\t_\t_\t0\troot\t_\t_\n")
    syntax = {"conllu": [str(path) for path in paths.values()]}
    examples = {"language": {"name": "lambda"}, "graph": {"kind": "dependency"}, "syntax": syntax}
    recipe = Recipe(examples=examples, model=SIZES | {"encoder": "graph"}, beam={"max_actions": 5})
    save_untrained_model(recipe, [Pair("dogs", "( f a )")], tmp_path / "model")
    listed, unlisted = Parser.load(tmp_path / "model").parse(["cats", "birds"])
    assert listed.sentence.graph is not None
    assert "--any-syntax" in unlisted.error
    paths["cats"].unlink()
    with pytest.raises(ParseFileError, match=r"cats\.conllu does not exist.*--any-syntax"):
        Parser.load(tmp_path / "model").parse(["dogs"])
    assert Parser.load(tmp_path / "model", any_syntax=True).parse(["dogs"])[0].sentence.graph is not None
