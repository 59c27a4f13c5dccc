"""Tiny corpora and models, trained in memory."""

import pytest

from treewright.models.config import Recipe
from treewright.models.parser import Parser
from treewright.models.training.trainer import Trainer
from treewright.preprocessing.corpora.splits import add_bundled_parses, read_split
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.sentences import Pair, Table

_SIZES = {"word_size": 24, "encoder_size": 32, "action_size": 24, "field_size": 8, "decoder_size": 48, "hops": 2}
_NO_REGULARIZATION = {"dropout": 0, "word_dropout": 0, "min_word_count": 1}

_TEAMS = Table(
    "teams", ("Team", "Home city", "Points"), ("text", "text", "real"), (("Red Kites", "Oslo", 12), ("Owls", "Lima", 7))
)
_PEAKS = Table("peaks", ("Height", "Peak"), ("real", "text"), ((4808, "Mont Blanc"), (8848, "Everest")))
_SQL = [
    ("Where do Red Kites play?", """SELECT "Home city" FROM teams WHERE Team = 'Red Kites'""", _TEAMS),
    ("Which team has over 10 points?", "SELECT Team FROM teams WHERE Points > 10", _TEAMS),
    ("Count teams of Lima under 9", """SELECT COUNT(Team) FROM teams WHERE "Home city"='Lima' AND Points<9""", _TEAMS),
    ("Most points", "SELECT MAX(Points) FROM teams", _TEAMS),
    ("How high is Mont Blanc", "SELECT Height FROM peaks WHERE Peak = 'Mont Blanc'", _PEAKS),
    ("Which peak is below 5000", "SELECT Peak FROM peaks WHERE Height < 5000", _PEAKS),
]
_PYTHON = [
    ("import module os.", "import os"),
    ("call print with 'hello there'.", "print('hello there')"),
    ("if x is None,", "if x is None:"),
    ("otherwise,", "else:"),
    ("append item to self.items.", "self.items.append(item)"),
    ("raise the usual error.", "raise ValueError('no such key')"),
]


def _make_example_config(language, graph):
    if language == "sql":
        return {"language": {"name": "sql"}, "text": {"split": "words", "lowercase": True}, "graph": graph}
    return {
        "language": {"name": language},
        "text": {"split": "code" if language == "python" else "spaces"},
        "graph": graph,
    }


@pytest.fixture(scope="session")
def make_training():
    """Build a `Training` on ten pairs or fewer. Keyword arguments are model keys."""

    def make(language="lambda", graph=None, train=None, dev=False, **model):
        if model.get("encoder") == "graph" and graph is None:
            graph = {"kind": "constituency" if language == "lambda" else "words"}
        recipe = Recipe(
            corpus={"name": "demo"} if language == "lambda" else {},
            examples=_make_example_config(language, graph),
            model=_SIZES | _NO_REGULARIZATION | model,
            train={"epochs": 120, "batch_size": 10, "learning_rate": 0.03, "device": "cpu"} | (train or {}),
            beam={"max_actions": 60},
        )
        if language == "lambda":
            short_pairs = [pair for pair in read_split(recipe.corpus, "train") if len(pair.target.split()) < 22]
            pairs = short_pairs[:: len(short_pairs) // 10][:10]
        elif language == "sql":
            pairs = [Pair(text, target, table=table) for text, target, table in _SQL]
        else:
            pairs = [Pair(*pair) for pair in _PYTHON]
        split = build_split(pairs, add_bundled_parses(recipe.corpus, recipe.examples))
        assert not split.rejects
        return Trainer(recipe, split, split if dev else None), split

    return make


@pytest.fixture(scope="session")
def make_parser(make_training, tmp_path_factory):
    """Train and save one model per configuration. Returns the in-memory parser, its directory and its split."""
    cache = {}

    def make(language="lambda", **model):
        key = language, repr(sorted(model.items()))
        if key not in cache:
            training, split = make_training(language, **model)
            directory = tmp_path_factory.mktemp("model")
            training.run(directory)
            training.network.eval()
            cache[key] = Parser(training.model), directory, split
        return cache[key]

    return make
