"""Units in the grammar that `init` infers, and the values that a model which selects a number then prints."""

import json
import re

import pytest

from treewright.preprocessing.notations.spans.formats import Format, parse_template
from treewright.preprocessing.notations.spans.matcher import CopyOptions, SpanMatcher
from treewright.preprocessing.tokenization import tokenize_sentence

COUNTS = (3, 5, 10, 25, 45)


def call(name="run", /, **arguments):
    return json.dumps({"name": name, "arguments": arguments})


def list_unit_templates(project):
    return re.findall(r'"([^"{]*\{[^{}]* in [^{}]*\}[^"]*)"', project.result.grammar.read_text())


def render_values(project, template, text):
    matcher = SpanMatcher(tokenize_sentence(text, project.config.text), CopyOptions())
    form = Format("number", template)
    return [form.render(span, matcher) for span in form.find_typed_spans(matcher)]


@pytest.mark.parametrize(
    ("examples", "expected"),
    [
        ([(f"{n} minutes", n) for n in COUNTS], "{number in minute}"),
        ([(f"{n} minutes", float(n)) for n in COUNTS], "{float in minute}"),
        ([(f"{n} minutes", -n) for n in COUNTS], "{number*-1 in minute}"),
        ([(f"{n} minutes", str(n)) for n in COUNTS], "{number in minute}"),
        ([(f"{n} minutes", f"PT{n}M") for n in COUNTS], "PT{number in minute}M"),
        ([(f"{n} minutes", 60 * n) for n in COUNTS], "{number in second, default minute}"),
        ([("5 minutes", 300), ("2 hours", 7200), ("9 seconds", 9)], "{number in second, default none}"),
        ([("5 minutes", 300), ("7 minutes", 420), ("9", 9), ("8", 8)], "{number in second}"),
        ([("1 hour 5 minutes", 3900), ("half an hour", 1800), ("9 seconds", 9)], "{number in second, default none}"),
        ([(f"${n}", 100 * n) for n in COUNTS], "{number in usd-cent, default usd}"),
        ([("5 dollars", 5), ("7 euros", 7), ("£9", 9)], "{number in currency}"),
        ([(f"{n} GB", 1024 * n) for n in COUNTS], "{number in mebibyte, default gigabyte}"),
        ([("5 minutes", 5), ("7 minutes", 7), ("2 hours", 2)], None),
        ([("5 cups", 5), ("200 grams", 200), ("300 grams", 300)], None),
        ([(f"{n} in the morning", n) for n in COUNTS], None),
        ([(f"{n} rooms for {n} days", n) for n in COUNTS], None),
        ([(f"{n} minutes", f"{n} minutes") for n in COUNTS], None),
    ],
)
def test_init_selects_the_unit_that_reproduces_the_targets(init_project, examples, expected):
    project = init_project([(f"set it to {text}", call(value=value)) for text, value in examples])
    assert list_unit_templates(project) == ([expected] if expected else [])
    assert project.result.train.producible == 1


def test_unit_argument_converts_or_has_no_value(init_project):
    project = init_project([(f"wait {n} minutes", call(seconds=60 * n)) for n in COUNTS])
    for text, seconds in {
        "2 hours": 7200,
        "30 seconds": 30,
        "1h 5m": 3900,
        "an hour and a half": 5400,
        "7": 420,
    }.items():
        assert project.decode_oracle(f"wait {text}", call(seconds=seconds)) == call(seconds=seconds)
    (template,) = list_unit_templates(project)
    assert render_values(project, template, "wait 2 hours 30 minutes") == ["9000"]
    assert render_values(project, template, "wait 2 months") == [None]
    assert render_values(project, template, "wait 5 kg or 20%") == []


def test_init_reads_the_unit_from_the_argument_name_if_numbers_are_bare(init_project):
    project = init_project([(f"wait {n}", call(delay_minutes=n)) for n in COUNTS])
    assert list_unit_templates(project) == ["{number in minute}"]


@pytest.mark.parametrize(
    "pairs",
    [
        [(f"wait {n} minutes", call(value=n, unit="minutes")) for n in COUNTS],
        [(f"heat to {n} degrees Celsius", call(value=n, unit="celsius")) for n in COUNTS],
        [(f"wait {n} {unit}", call(value=n, unit=unit[0])) for n in COUNTS for unit in ("minutes", "hours")],
        [(f"wait {n} {unit}", call(**{unit: n})) for n in COUNTS for unit in ("minutes", "hours")],
        [(f"wait {n} hours {n + 1} minutes", call(hours=n, minutes=n + 1)) for n in COUNTS],
    ],
)
def test_init_does_not_convert_if_another_argument_holds_the_unit(init_project, pairs):
    project = init_project(pairs)
    assert (list_unit_templates(project), project.result.train.producible) == ([], 1)


def test_init_converts_separate_quantities_of_one_call(init_project):
    project = init_project([(f"in {n} hours run for {n + 1} minutes", call(delay=n, length=n + 1)) for n in COUNTS])
    assert list_unit_templates(project) == ["{number in hour}", "{number in minute}"]


def test_init_converts_a_quantity_before_a_copied_word(init_project):
    items = zip(COUNTS, ("flour", "rice", "salt", "sugar", "oats"), strict=True)
    project = init_project([(f"add {n}g {item}", call(amount=n, item=item)) for n, item in items])
    assert list_unit_templates(project) == ["{number in gram}"]


def test_amount_accepts_any_currency_if_an_argument_copies_its_code(init_project):
    project = init_project([(f"pay {n} USD", call(amount=n, currency="USD")) for n in COUNTS])
    assert list_unit_templates(project) == ["{number in currency}"]
    assert project.decode_oracle("pay 7 EUR", call(amount=7, currency="EUR")) == call(amount=7, currency="EUR")


def test_parse_template_rejects_a_default_of_another_dimension():
    with pytest.raises(ValueError, match="default unit 'gram' does not convert to 'minute'"):
        parse_template("{number in minute, default gram}")
