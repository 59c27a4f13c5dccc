"""What a model that selects the right spans prints, under the grammar and conventions that `init` infers."""

import json
from dataclasses import replace
from datetime import datetime

import pytest

import treewright
from treewright.preprocessing.notations.errors import MissingProductionError
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.transitions.registry import create_transition_system
from treewright.preprocessing.trees import AbstentionError

CITIES = ["Oslo", "Lima", "New York", "Cairo", "Perth", "Quito"]


def call(name="run", /, **arguments):
    return json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)


def assert_reproduces(project, text, target):
    assert project.decode_oracle(text, target) == target


def build_actions(project, text, target):
    sentence = tokenize_sentence(text, project.config.text)
    system = create_transition_system("asdl", project.language)
    return system.actions(project.language.mask(project.read(target), sentence), sentence)


def decode_actions(project, actions, text, reference_time=None):
    """Apply one sentence's actions to another, as a model may."""
    sentence = replace(tokenize_sentence(text, project.config.text), reference_time=reference_time)
    tree = create_transition_system("asdl", project.language).build(actions, sentence)
    return project.language.write(project.language.unmask(tree, sentence))


@pytest.mark.parametrize("template", [call(value="#").replace('"#"', "#"), "run(value=#)", "(run #)"])
def test_number_argument_parses_forms_that_training_lacks(init_project, template):
    project = init_project([(f"set it to {n} now", template.replace("#", str(n))) for n in (3, 8, 15, 27)])
    assert list(project.result.arguments.values()) == [["parsed"]]
    forms = {"2.5": 2.5, "1,500": 1500, "twenty five": 25, "minus 18": -18, "50k": 50000, ".5": 0.5, "the 26th": 26}
    for text, value in forms.items():
        assert_reproduces(project, f"set it to {text} now", template.replace("#", str(value)))
    with pytest.raises(MissingProductionError):
        project.decode_oracle("set it to 2.5 now", template.replace("#", "5"))


def test_number_argument_learns_percentages_and_units(init_project):
    rates = [(f"rate of {value}", call("rate", value=value)) for value in (0.01, 0.2, 0.35)]
    waits = [(f"wait {n} minutes", call("wait", minutes=n)) for n in (5, 10, 45)]
    waits += [(f"wait {n} hours", call("wait", minutes=60 * n)) for n in (2, 3)]
    project = init_project(rates + waits)
    assert_reproduces(project, "rate of 7.5%", call("rate", value=0.075))
    assert_reproduces(project, "wait seven hours", call("wait", minutes=420))


def test_init_selects_the_locale_that_reproduces_the_targets(init_project):
    project = init_project([(f"please set the counter to {n}.500", call(value=1000 * n + 500)) for n in (1, 2, 3)])
    assert project.config.text.locale == "de"
    assert_reproduces(project, "set it to 7,25 please", call(value=7.25))


def test_init_selects_the_sentences_language_if_training_has_only_digits(init_project):
    project = init_project(
        [(f"stelle bitte die Heizung im Schlafzimmer auf {n} Grad", call(value=n)) for n in (3, 8, 9)]
    )
    assert_reproduces(project, "stelle die Heizung auf einundzwanzig Grad", call(value=21))


def test_date_argument_resolves_against_the_reference_time(init_project):
    pairs = [("book on 3 May", "2027-05-03"), ("book on June 17th", "2027-06-17"), ("book tomorrow", "2027-03-02")]
    project = init_project([(text, call(date=date)) for text, date in pairs])
    assert project.result.train.producible == 1
    actions = build_actions(project, "book tomorrow", call(date="2027-03-02"))
    assert decode_actions(project, actions, "book tomorrow", datetime(2030, 12, 31)) == call(date="2031-01-01")
    with pytest.raises(AbstentionError, match="'someday' cannot be read"):
        decode_actions(project, actions, "book someday")


def test_time_arguments_take_the_targets_form(init_project):
    times = [("7:30 am", 7, 30), ("6:15 pm", 18, 15), ("9:05 pm", 21, 5)]
    pairs = [(f"wake at {text}", call("wake", hour=hour, minute=minute)) for text, hour, minute in times]
    pairs += [(f"meet at {text}", call("meet", time=f"{hour:02}:{minute:02}")) for text, hour, minute in times]
    project = init_project(pairs)
    assert_reproduces(project, "wake at 10:45pm", call("wake", hour=22, minute=45))
    assert_reproduces(project, "meet at quarter past eight in the evening", call("meet", time="20:15"))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("CHICAGO", "Chicago"),
        ("winston-salem", "Winston-Salem"),
        ("LOS  ANGELES", "Los Angeles"),
        ("Rio de Janeiro", "Rio de Janeiro"),
        ("Washington D.C.", "Washington D.C."),
        ("Sa\u0303o Tome\u0301?", "São Tomé"),
    ],
)
def test_copied_value_follows_the_targets_case(init_project, typed, expected):
    project = init_project([(f"rain in {city}", call(city=city)) for city in CITIES])
    assert_reproduces(project, f"rain in {typed}", call(city=expected))


def test_lower_case_convention_preserves_urls(init_project):
    project = init_project([(f"open {name}", call(page=name)) for name in ("news", "mail", "example.org/a")])
    assert_reproduces(project, "Open Maps.", call(page="maps"))
    assert_reproduces(project, "open https://example.org/AbC.", call(page="https://example.org/AbC"))


@pytest.mark.parametrize("name", ["iPhone", "Hunter2X", "README.md", "Data.parquet"])
def test_case_convention_without_evidence_preserves_mixed_case_names(init_project, name):
    project = init_project([(f"open {word}", call(page=word)) for word in ("news", "mail", "maps")])
    assert_reproduces(project, f"open {name}", call(page=name))


@pytest.mark.parametrize(
    "value", [".env", "src/utils/Makefile", "Data.parquet", "O'Brien", "AB-1234", "bob@localhost", "+1 (415) 555-0199"]
)
def test_span_extends_to_enclosing_compound(init_project, value):
    project = init_project([(f"use {word} now", call(name=word)) for word in ("news", "Mail", "my Maps")])
    actions = build_actions(project, "use news now", call(name="news"))
    assert decode_actions(project, actions, f"use {value} now") == call(name=value)
    assert decode_actions(project, actions, f'use "{value} two" now') == call(name=f"{value} two")


def test_span_splits_compound_as_in_training(init_project):
    pairs = [(f"fly {a}-{b}", call(origin=a, goal=b)) for a, b in (("OSL", "LIM"), ("JFK", "SFO"))]
    assert_reproduces(init_project(pairs), "fly BER-CDG", call(origin="BER", goal="CDG"))


def test_number_from_a_range_is_an_abstention(init_project):
    project = init_project([(f"seat {n}", call(count=n)) for n in (2, 3, 8)])
    with pytest.raises(AbstentionError, match="only part of '4-6'"):
        decode_actions(project, build_actions(project, "seat 2", call(count=2)), "seat 4-6")


@pytest.mark.parametrize(
    "examples",
    [
        [("(415) 555-0199", "+14155550199"), ("212 555 0100", "+12125550100"), ("+44 20 7946 0000", "+442079460000")],
        [("zed.org", "https://zed.org"), ("abc.com", "https://abc.com"), ("x.io", "https://x.io")],
        [("45", "PT45M"), ("10", "PT10M"), ("twenty five", "PT25M")],
        [("45", "45.00"), ("9.5", "9.50"), ("1,200", "1200.00")],
        [("home page", "home-page"), ("my news", "my-news"), ("Top Ten List", "top-ten-list")],
        [("home page", "HomePage"), ("my news", "MyNews"), ("top ten list", "TopTenList")],
        [("red lamp", "Red lamp"), ("old door", "Old door"), ("TALL GATE", "Tall gate")],
        [("1234", "1234"), ("77", "77"), ("1E5", "1E5")],
        [("12", "12"), ("77", "77"), ("five", "5")],
    ],
    ids=lambda examples: examples[-1][1],
)
def test_string_format_is_inferred_from_two_examples(init_project, examples):
    *pairs, held_out = [(f"use {text} now", call(value=value)) for text, value in examples]
    assert_reproduces(init_project(pairs), *held_out)


def test_update_adds_the_conventions_of_new_pairs(init_project, tmp_path):
    pairs = [(f"light the {room}", call(room=room)) for room in ("hall", "porch", "attic")]
    init_project(pairs)
    new_pairs = [(f"light {room}side", call(room=room)) for room in ("pool", "road", "lake")]
    path = tmp_path / "new.jsonl"
    path.write_text("".join(json.dumps({"text": text, "target": target}) + "\n" for text, target in pairs + new_pairs))
    result = treewright.init(path, tmp_path / "output", update=True)
    assert (result.train.producible, result.added) == (1, [])
    assert treewright.load_config(result.config).text.suffixes == ("side",)


def test_final_punctuation_is_copied_if_the_targets_keep_it(init_project):
    bodies = ["Are you in?", "Call me.", "I am late!"]
    project = init_project([(f"text Bo {body}", call(body=body)) for body in bodies])
    assert_reproduces(project, "text Bo Is it on?", call(body="Is it on?"))


def test_value_inside_a_word_is_split_from_its_affix(init_project):
    rooms = {
        "nappali": "nappaliban",
        "pince": "pincében",
        "kert": "kertben",
        "garázs": "garázsban",
        "terem": "teremben",
    }
    rooms |= {"konyha": "konyhában", "kamra": "kamrában"}
    project = init_project([(f"lámpa a {form}", call(room=room)) for room, form in rooms.items()])
    assert_reproduces(project, "lámpa a műhelyben", call(room="műhely"))
    assert_reproduces(project, "lámpa a szobában", call(room="szoba"))


def test_repeated_value_keeps_its_position(init_project):
    def make_pair(room, count):
        return f"room {room} needs {count} towels", f"[IN:SUPPLY room {room} needs [SL:COUNT {count} ] towels ]"

    project = init_project([make_pair(2, 3), make_pair(4, 4)])
    assert_reproduces(project, *make_pair(8, 8))
    project = init_project([("from Oslo to Lima", call(origin="Oslo", goal="Lima"))])
    actions = build_actions(project, "from Rome to Rome", call(origin="Rome", goal="Rome"))
    assert [action.position for action in actions if action.position >= 0] == [1, 3]


def test_intents_escape_the_sentences_brackets(init_project):
    project = init_project([(f"play {city}", f"[IN:PLAY play [SL:TITLE {city} ] ]") for city in CITIES])
    assert_reproduces(project, "[noise] play Go [Live]", r"[IN:PLAY \[noise\] play [SL:TITLE Go \[Live\] ] ]")


def test_open_argument_abstains_instead_of_using_training_value(init_project):
    pairs = [(f"pay {n} dollars", call(amount=n)) for n in range(10, 30)]
    pairs += [("pay the usual dollars", call(amount=600))]
    pairs += [("pay a monkey", call(amount=500)), ("send a monkey now", call(amount=500))]
    project = init_project(pairs)
    assert [problem.line for problem in project.result.train.altered] == [21]
    assert "600" not in project.result.grammar.read_text()
    actions = build_actions(project, "pay a monkey", call(amount=500))
    assert decode_actions(project, actions, "give him a monkey") == call(amount=500)
    with pytest.raises(AbstentionError, match=r"no value for run\.amount"):
        decode_actions(project, actions, "pay nine hundred dollars")


def test_default_value_yields_to_a_stated_number(init_project):
    foods = ["pizza", "soup", "rice", "tea", "pie", "jam"]
    pairs = [(f"order {n} {food}", call(food=food, count=n)) for n, food in enumerate(foods, 2)]
    project = init_project(pairs + [(f"order {food}", call(food=food, count=1)) for food in foods])
    actions = build_actions(project, "order cake", call(food="cake", count=1))
    assert decode_actions(project, actions, "order cake") == call(food="cake", count=1)
    with pytest.raises(AbstentionError, match="would ignore 'nine'"):
        decode_actions(project, actions, "order cake nine times")


def test_schema_makes_an_argument_open_and_bounds_it(init_project, tmp_path):
    altitude = {"properties": {"altitude": {"type": "integer", "maximum": 500}}, "required": ["altitude"]}
    schema = tmp_path / "tools.json"
    schema.write_text(json.dumps([{"name": "run", "parameters": altitude}, {"name": "land", "parameters": {}}]))
    project = init_project([(text, call(altitude=100)) for text in ("take off", "get in the air")], schema=schema)
    assert (project.result.unused, project.result.train.producible) == (["land"], 0)
    actions = build_actions(project, "climb 40", call(altitude=40))
    assert decode_actions(project, actions, "climb 41") == call(altitude=41)
    with pytest.raises(AbstentionError, match="maximum"):
        decode_actions(project, actions, "climb 900")


def test_init_measures_producibility_on_held_out_pairs(init_project):
    copied = init_project([(f"rain in c{n}", call(city=f"c{n}")) for n in range(40)]).result
    assert (copied.train.producible, copied.held_out_producible) == (1, 1)
    unique = init_project([(f"do task {n}", call(f"tool_{n}")) for n in range(40)]).result
    assert (unique.train.producible, unique.held_out_producible) == (1, 0)
