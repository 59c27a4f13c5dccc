"""A user's lexicon gives the right value or an abstention."""

import json

import pytest

import treewright
from treewright.models.config import Recipe
from treewright.models.parser import Parser
from treewright.models.tensors.runtime import apply_training_settings
from treewright.models.training.trainer import Trainer
from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.corpora.splits import read_split
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.lexicon.entries import Entry
from treewright.preprocessing.lexicon.readings import Lexicon, RawTextReader
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.tokenization import tokenize_sentence

NAMES = ["Anna", "Bob", "Carla", "Dmitri", "Elena", "Farid", "Gina", "Sam"]
CITIES = ["Oslo", "Lima", "Cairo", "Tokyo", "Rome", "Delhi", "Quito", "Seoul"]
TOPICS = ["lunch", "rent", "tickets", "taxes", "homework", "parking", "yoga", "laundry"]
SIZES = {"word_size": 24, "encoder_size": 32, "action_size": 24, "decoder_size": 48}


def make_call(name, **arguments):
    return {"name": name, "arguments": arguments}


@pytest.fixture(scope="module", params=["asdl", "tree"])
def parser(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("lexicon")
    rows = [f"{name},u{index},user" for index, name in enumerate([*NAMES, "Zed"])] + ["Sam,u99,user"]
    rows += [f"{city},{city},city" for city in CITIES] + ["NYC,New York,city"]
    (directory / "names.csv").write_text("\n".join(["phrase,value,type", *rows]))
    pairs = []
    for index, (name, city, topic) in enumerate(zip(NAMES, CITIES, TOPICS, strict=True)):
        pairs += [
            (f"call {name} now", make_call("call", to=f"u{index}")),
            (f"weather in {city}", make_call("weather", city=city)),
            (f"remind {name} about {topic}", make_call("remind", to=f"u{index}", topic=topic)),
        ]
    lines = [json.dumps({"text": text, "target": target}) for text, target in pairs]
    (directory / "pairs.jsonl").write_text("\n".join(lines))
    result = treewright.init(directory / "pairs.jsonl", directory / "output", lexicon=directory / "names.csv")
    overrides = {"model": SIZES | {"decoder": request.param, "dropout": 0, "encoder_dropout": 0, "copy_dropout": 0.3}}
    overrides["train"] = {"epochs": 80, "batch_size": 24, "learning_rate": 0.02, "recombine": 0, "device": "cpu"}
    recipe = treewright.load_config(result.config, overrides).recipe
    with apply_training_settings(1):
        Trainer(recipe, build_split(read_split(recipe.corpus, "train"), recipe.examples), None).run(directory / "model")
    return Parser.load(directory / "model")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("call Zed now", make_call("call", to="u8")),
        ("weather in Zagreb", make_call("weather", city="Zagreb")),
        ("weather in NYC", make_call("weather", city="New York")),
        ("remind Zed about dentist", make_call("remind", to="u8", topic="dentist")),
        ("remind Zed about user0", make_call("remind", to="u8", topic="user0")),
    ],
)
def test_parser_resolves_listed_phrases_and_copies_open_values(parser, text, expected):
    assert json.loads(parser.parse([text])[0].output) == expected


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize(
    ("text", "expected_terms"),
    [
        ("call Quentin now", ["'Quentin'"]),
        ("remind Quentin about rent", ["'Quentin'"]),
        ("call Sam now", ["'Sam'", "'u7'", "'u99'"]),
    ],
)
def test_parser_abstains_on_unlisted_or_ambiguous_phrase(parser, text, expected_terms, k):
    (parse,) = parser.parse([text], k=k)
    assert (parse.candidates, parse.confidence) == ((), 0.0)
    assert parse.error.startswith("abstained:")
    assert all(term in parse.error for term in expected_terms), parse.error


def read_best(text, entries, **text_options):
    config = TextConfig(**text_options)
    reader = RawTextReader(Lexicon(entries=entries, trigrams={}), config, ["call", "user0"])
    return reader.read(tokenize_sentence(text, config))[0]


@pytest.mark.parametrize(
    ("uses", "is_ambiguous"), [((0, 0), True), ((0, 9), True), ((0, 10), False), ((5, 30), True), ((2, 30), False)]
)
def test_reader_reports_ambiguity_unless_one_value_dominates(uses, is_ambiguous):
    entries = [Entry("Sam", "u1", "user", uses[0]), Entry("Sam", "u2", "user", uses[1])]
    reading = read_best("call Sam", entries)
    assert bool(reading.ambiguities) == is_ambiguous
    assert is_ambiguous or reading.sentence.markers == {"user0": "u2"}
    assert not read_best("call Sam", entries, built_in_lexicon="geo").ambiguities


@pytest.mark.parametrize("word", ["user0", "User0"])
def test_reader_escapes_typed_marker_and_still_looks_up_phrases(word):
    sentence = read_best(f"call Sam {word}", [Entry("Sam", "u1", "user", 1)]).sentence
    assert sentence.words[1] == "user0"
    assert [sentence.markers[token] for token in sentence.words[1:]] == ["u1", word]


def test_reader_looks_up_phrase_that_resembles_marker():
    reading = read_best("call user0", [Entry("user0", "root", "user", 1)])
    assert reading.sentence.markers[reading.sentence.words[1]] == "root"


def build_model(tmp_path, lexicon, pairs):
    (tmp_path / "names.csv").write_text(lexicon)
    examples = {"language": {"name": "lambda"}, "text": {"lexicon": str(tmp_path / "names.csv")}}
    recipe = Recipe(examples=examples, model=SIZES | {"min_word_count": 1}, train={"device": "cpu"})
    return Trainer(recipe, build_split([Pair(*pair) for pair in pairs], recipe.examples), None).model


@pytest.mark.parametrize(("target", "expected"), [("( greet u1 )", False), ("( greet u1 u1 )", True)])
def test_training_learns_whether_programs_reuse_markers(tmp_path, target, expected):
    assert build_model(tmp_path, "Anna,u1,user", [("greet Anna", target)]).lexicon.reuses_markers == expected


def test_training_closes_one_argument_of_a_predicate(tmp_path):
    model = build_model(tmp_path, "Anna,u1,user", [("tell Anna hello", "( tell u1 hello )")])
    tell_arguments = [is_closed for name, is_closed in model.lexicon.closed_arguments.items() if "[tell," in name]
    assert tell_arguments == [True, False]


@pytest.mark.parametrize(
    ("pair", "text", "expected_words"),
    [
        (("play mp3 Abba", "( play mp3 a1 )"), "play mp3 Abba", ("play", "mp3", "mp0")),
        (("play mp0", "( play mp0 )"), "play mp0", None),  # prepared training text
    ],
)
def test_reader_keeps_marker_like_words_of_training_text(tmp_path, pair, text, expected_words):
    model = build_model(tmp_path, "Abba,a1,mp", [pair])
    config = model.card.recipe.examples.text
    readings = RawTextReader(model.lexicon, config, model.network.vocabulary.words).read(
        tokenize_sentence(text, config)
    )
    assert (readings and readings[0].sentence.words) == expected_words
