"""Models of every released format load. Each format has tiny fixtures with their recorded predictions."""

import json
from pathlib import Path

import pytest

from treewright.models.parser import Parser
from treewright.models.serialization.model_card import CARD_FILE, FORMAT

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("system", ["tranx", "graph2tree"])
def test_stored_model_reproduces_recorded_predictions(version, system):
    directory = FIXTURES / f"model-format-{version}" / system
    assert json.loads((directory / CARD_FILE).read_text())["format"] == version
    stored = [json.loads(line) for line in directory.with_suffix(".jsonl").read_text().splitlines()]
    parser = Parser.load(directory)
    for parse, record in zip(parser.parse([record["text"] for record in stored]), stored, strict=True):
        assert parse.record() == pytest.approx(record, abs=1e-3)
    assert parser.trained_on("year of emma", "( year emma )")
