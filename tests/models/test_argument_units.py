"""Units in the output of a model whose training sentences have only one unit and plain digits."""

import json
import random

import pytest

import treewright
from tests.models.test_values import NAMES, SMALL, call, train_in_memory


@pytest.fixture(scope="module")
def parser(tmp_path_factory):
    generator, directory, pairs = random.Random(0), tmp_path_factory.mktemp("units"), []
    for _ in range(40):
        name, count = generator.choice(NAMES), generator.randint(2, 99)
        pairs += [
            (f"set a timer for {count} minutes", call("timer", seconds=60 * count)),
            (f"pay {name} {count} dollars", call("pay", to=name, amount=count)),
        ]
    lines = (json.dumps({"text": text, "target": target}) for text, target in pairs)
    (directory / "pairs.jsonl").write_text("\n".join(lines))
    config = treewright.init(directory / "pairs.jsonl", directory).config
    return train_in_memory(config, [*SMALL, "train.epochs=25"], directory / "model")


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [
        ("2 hours", 7200),
        ("30 seconds", 30),
        ("1 hour 5 minutes", 3900),
        ("2 hours and 30 minutes", 9000),
        ("half an hour", 1800),
        ("an hour and a half", 5400),
        ("a minute", 60),
        ("7", 420),
    ],
)
def test_parser_converts_units_that_training_lacks(parser, duration, seconds):
    assert parser.parse([f"set a timer for {duration}"])[0].output == call("timer", seconds=seconds)


def test_parser_converts_minor_currency_units(parser):
    assert parser.parse(["pay Bo 50 cents"])[0].output == call("pay", to="Bo", amount=0.5)


@pytest.mark.parametrize("text", ["set a timer for 2 months", "set a timer for 5 kg", "pay Bo 5 euros"])
def test_parser_abstains_if_a_quantity_does_not_convert(parser, text):
    (parse,) = parser.parse([text])
    assert (parse.output, parse.abstained) == (None, True)
