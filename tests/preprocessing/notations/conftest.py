import json

import pytest

import treewright
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.transitions.registry import create_transition_system


class InitializedProject:
    """The result of `init`, loaded back from its files."""

    def __init__(self, result):
        self.result, self.config = result, treewright.load_config(result.config)
        self.language = load_language(self.config.language)

    def decode_oracle(self, text, target):
        """Return the output of a model that predicts the oracle actions of `target`."""
        sentence = tokenize_sentence(text, self.config.text)
        system = create_transition_system("asdl", self.language)
        actions = system.actions(self.language.mask(self.read(target), sentence), sentence)
        return self.language.write(self.language.unmask(system.build(actions, sentence), sentence))

    def read(self, target):
        return self.language.read_checked(target if isinstance(target, str) else json.dumps(target))

    def is_exact_match(self, first, second):
        return self.language.canonical(self.read(first)) == self.language.canonical(self.read(second))


@pytest.fixture
def init_project(tmp_path):
    def run_init(pairs, **options):
        path = tmp_path / "pairs.jsonl"
        path.write_text("".join(json.dumps({"text": text, "target": target}) + "\n" for text, target in pairs))
        return InitializedProject(treewright.init(path, tmp_path / "output", force=True, **options))

    return run_init
