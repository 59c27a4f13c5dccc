from pathlib import Path

import pytest

import treewright
from treewright.preprocessing.languages.base import load_language

PRESET_DIRECTORY = Path(treewright.__file__).parent / "presets"
PRESETS = sorted(
    f"{file.parent.name}/{file.stem}" for file in PRESET_DIRECTORY.glob("*/*.yaml") if file.parent.name != "tables"
)
SYSTEMS = {
    "seq2seq": ("lstm", "sequence"),
    "seq2tree": ("lstm", "tree"),
    "tranx": ("lstm", "asdl"),
    "graph2seq": ("graph", "sequence"),
    "graph2tree": ("graph", "tree"),
    "graph2tranx": ("graph", "asdl"),
    "hops-and-cuts": ("graph", "tree"),
    "best": ("lstm", "asdl"),
}


@pytest.mark.parametrize("preset", PRESETS)
def test_preset_matches_system_and_corpus_in_name(preset):
    corpus, system = preset.split("/")
    recipe = treewright.load_config(preset).recipe
    assert recipe.corpus.name == corpus
    assert (recipe.model.encoder, recipe.model.decoder) == SYSTEMS[system]
    assert (recipe.examples.graph is not None) == (recipe.model.encoder == "graph")
    assert recipe.model.decoder in load_language(recipe.examples.language).decoders


def test_presets_cover_every_system_for_each_logical_form_corpus():
    published = SYSTEMS.keys() - {"hops-and-cuts", "best"}
    expected = {f"{corpus}/{system}" for corpus in ("geo", "jobs", "atis") for system in published}
    assert expected <= set(PRESETS)
