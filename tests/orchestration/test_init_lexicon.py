import json

import pytest

import treewright
from treewright.preprocessing.example_builder import RowBuilder
from treewright.preprocessing.lexicon.pair_tokenizer import PairTokenizer
from treewright.preprocessing.sentences import Pair

CITIES = {"the Big Apple": "NYC", "Oslo": "OSL", "Lima": "LIM", "Cape Town": "CPT", "Rome": "ROM"}


@pytest.mark.parametrize("target", ['{{"name": "go", "arguments": {{"to": "{}"}}}}', "go(city('{}'))", "(go {}:c)"])
def test_init_resolves_unseen_value_from_lexicon(tmp_path, target):
    suffix = ":c" * target.endswith(":c)")
    (tmp_path / "names.csv").write_text("".join(f"{name},{code}{suffix},city\n" for name, code in CITIES.items()))
    *seen, unseen = (Pair(f"Fly to {name}, please", target.format(code)) for name, code in CITIES.items())
    (file := tmp_path / "pairs.jsonl").write_text(
        "".join(json.dumps({"text": pair.text, "target": pair.target}) + "\n" for pair in seen)
    )
    assert not treewright.init(file, tmp_path / "out", lexicon=tmp_path / "names.csv").train.conflicts
    examples = treewright.load_config(tmp_path / "out/config.yaml").recipe.examples
    converter, sentence = RowBuilder(examples), PairTokenizer(examples.text).split(unseen)
    language, system = converter.language, converter.systems["asdl"]
    actions = system.actions(language.mask(language.read_checked(unseen.target), sentence), sentence)
    assert "city0" in [action.value for action in actions]
    assert language.write(language.unmask(system.build(actions, sentence), sentence)) == unseen.target
    tokens = language.to_tokens(language.mask(language.read_checked(unseen.target), sentence))
    assert language.write(language.unmask(language.from_tokens(tokens), sentence)) == unseen.target
