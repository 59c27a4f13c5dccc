"""Values in the output of trained models."""

import json
import random
import unicodedata
from datetime import datetime
from pathlib import Path

import pytest

import treewright
from treewright.models.parser import Parser
from treewright.models.training.trainer import Trainer
from treewright.preprocessing.corpora.splits import read_split
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.transitions.base import ActionKind

NAMES = ["Ana", "Bo", "Chen", "Dev", "Zoë", "Gus", "Ivy", "Jo"]
SMALL = [f"model.{part}_size=32" for part in ("word", "encoder", "action", "decoder")]
SMALL += ["model.dropout=0.1", "model.encoder_dropout=0.1", "train.learning_rate=0.02", "train.device=cpu"]


def call(name, /, **arguments):
    return json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)


def train_in_memory(config, overrides, output_directory):
    recipe = treewright.load_config(config, overrides).recipe
    Trainer(recipe, build_split(read_split(recipe.corpus, "train"), recipe.examples), None).run(output_directory)
    return Parser.load(output_directory)


@pytest.fixture(scope="module", params=["asdl", "tree"])
def parser(request, tmp_path_factory):
    """A model whose training sentences have only plain digits and absolute dates."""
    generator, directory, pairs = random.Random(0), tmp_path_factory.mktemp("values"), []
    for _ in range(30):
        first, second = generator.sample(NAMES, 2)
        amount, day = generator.randint(2, 99), generator.randint(10, 28)
        pairs += [
            (f"pay {first} {amount} dollars", call("pay", to=first, amount=amount)),
            (f"introduce {first} to {second}", call("introduce", guest=first, host=second)),
            (f"book a table on 2027-03-{day}", call("book", date=f"2027-03-{day}")),
        ]
    lines = (json.dumps({"text": text, "target": target}) for text, target in pairs)
    (directory / "pairs.jsonl").write_text("\n".join(lines))
    config = treewright.init(directory / "pairs.jsonl", directory).config
    overrides = [*SMALL, f"train.epochs={25 if request.param == 'asdl' else 60}", f"model.decoder={request.param}"]
    return train_in_memory(config, overrides, directory / "model")


def test_parser_reads_number_forms_that_training_lacks(parser):
    amounts = {
        "2.5": 2.5,
        "nine hundred": 900,
        "1,500": 1500,
        "two million": 2_000_000,
        "a hundred": 100,
        "minus 5": -5,
        "1.5k": 1500,
    }
    outputs = [parse.output for parse in parser.parse([f"pay Bo {text} dollars" for text in amounts])]
    assert outputs == [call("pay", to="Bo", amount=amount) for amount in amounts.values()]


@pytest.mark.parametrize("text", ["pay Bo 2,50 dollars", "pay Bo umpteen dollars", "book a table on 2027-02-31"])
def test_parser_abstains_if_no_value_can_be_parsed(parser, text):
    (parse,) = parser.parse([text], k=3)
    assert (parse.output, parse.abstained, parse.confidence) == (None, True, 0)


def test_parser_resolves_relative_dates_per_sentence(parser):
    times = [datetime(2030, 12, 31), datetime(2028, 2, 28)]
    outputs = [parse.output for parse in parser.parse(["book a table on tomorrow"] * 2, reference_time=times)]
    assert outputs == [call("book", date="2031-01-01"), call("book", date="2028-02-29")]


def test_parser_never_copies_a_word_twice(parser):
    for parse in parser.parse(["introduce Ana to Bo", "introduce Ana to Ana Lee"], k=20):
        assert parse.candidates
        for candidate in parse.candidates:
            arguments = json.loads(candidate.output)["arguments"]
            assert sum(str(value).split().count("Bo") for value in arguments.values()) <= 1
            positions = [action.position for action in candidate.actions if action.kind == ActionKind.WORD]
            assert len(positions) == len(set(positions))


def test_parser_abstains_if_a_string_argument_is_missing(parser):
    assert parser.parse(["introduce to"])[0].output is None


def make_variant(text, generator):
    text = generator.choice([str.lower, str.upper, str.title, str.capitalize])(text)
    text = "".join(character * generator.randint(1, 3) if character == " " else character for character in text)
    return unicodedata.normalize(generator.choice(["NFC", "NFD"]), text + generator.choice(["", "?", ".", " ?", "!"]))


def assert_variants_agree(parser, texts):
    generator = random.Random(0)
    expected = [parse.output for parse in parser.parse(texts)]
    assert all(expected)
    for _ in range(5):
        assert [parse.output for parse in parser.parse([make_variant(text, generator) for text in texts])] == expected


def test_init_model_ignores_case_punctuation_and_spacing(parser):
    texts = [
        "pay Zoë twenty five dollars",
        "introduce Chen to Renée",
        "book a table on 2027-06-17",
        "pay Kofi 7 dollars",
    ]
    assert_variants_agree(parser, texts)


def test_demo_preset_ignores_case_punctuation_and_spacing(tmp_path):
    parser = train_in_memory("demo/tranx", [*SMALL, "train.epochs=6"], Path(tmp_path))
    texts = [pair.text for pair in read_split(parser.card.recipe.corpus, "dev")]
    assert_variants_agree(parser, texts)


def test_parser_ends_span_before_unseen_particle(tmp_path):
    cities = [
        "서울",
        "부산",
        "대구",
        "인천",
        "광주",
        "대전",
        "울산",
        "수원",
        "강원 원주",
        "경기 성남",
        "전북 전주",
        "경남 김해",
    ]
    templates = ["{} 날씨 알려줘", "{}에 날씨 알려줘", "내일 {}에서 비 와", "내일 {} 비 와"]
    rows = [{"text": text.format(city), "target": call("weather", city=city)} for city in cities for text in templates]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = treewright.init(tmp_path / "pairs.jsonl", tmp_path).config
    parser = train_in_memory(config, [*SMALL, "train.epochs=40"], tmp_path / "model")
    expected = {"안동의 날씨 알려줘": "안동", "내일 군산은 비 와": "군산", "내일 경북 경주는 비 와": "경북 경주"}
    expected["경북 경주 날씨 알려줘"] = "경북 경주"
    outputs = [parse.output for parse in parser.parse(list(expected))]
    assert outputs == [call("weather", city=city) for city in expected.values()]
