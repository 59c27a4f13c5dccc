import json
import random

import pytest

from treewright.preprocessing.induction.unsupported_data import describe_unsupported_file
from treewright.preprocessing.notations.calls import CallStyle
from treewright.preprocessing.notations.nodes import ProgramNode
from treewright.preprocessing.notations.sexp import SexpStyle
from treewright.utils.errors import TreewrightError

CITIES = ["Oslo", "Lima", "Rome", "Cairo", "Perth", "Delhi", "Quito", "Bern", "Accra", "Hanoi", "Kyiv", "Doha"]
TOOL = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
MESSAGES = [{"role": "user", "content": "weather in Oslo"}, {"role": "assistant", "content": "Sunny."}]


def make_pairs(build_target):
    return [(f"weather in {city}", build_target(city)) for city in CITIES]


@pytest.mark.parametrize(
    ("build_target", "description"),
    [
        (lambda city: "O O B-city", "BIO tags"),
        (lambda city: ["O", "O", "U-city"], "BIO tags"),
        (lambda city: f"weather:O in:O {city}:B-city get_weather", "BIO tags"),
        (lambda city: f"SELECT temp FROM weather WHERE city='{city}';", "SQL"),
        (lambda city: f"select max(temp)\nfrom weather where city = '{city}'", "SQL"),
        (lambda city: [TOOL], "tool schema"),
        (lambda city: TOOL["parameters"], "tool schema"),
        (lambda city: {"entities": [[11, 11 + len(city), "place"]]}, "character offsets"),
        (lambda city: f"It is sunny in {city} (for now).", "natural-language"),
        (lambda city: f"the weather in {city} is sunny", "natural-language"),
        (lambda city: f"Il fait beau à {city}.", "natural-language"),
        (lambda city: f"{city}今天是晴天。", "natural-language"),
        (lambda city: f"hace sol cerca de {city[::-1]}", "natural-language"),
    ],
)
def test_init_names_targets_that_are_no_programs(init_project, build_target, description):
    with pytest.raises(TreewrightError, match=f"pairs.jsonl:1: the targets look like (a )?{description}"):
        init_project(make_pairs(build_target))


@pytest.mark.parametrize(
    "build_target",
    [
        lambda city: "get_weather" if len(city) % 2 else "O",
        lambda city: "Card payment not recognized" if len(city) % 2 else "select plan",
        lambda city: f"topic {city[::-1]}",
        lambda city: f"show weather {city}",
        lambda city: f"say('It is sunny in {city}.')",
        lambda city: {"name": "weather", "description": "look it up", "arguments": {"city": city}},
        lambda city: {"name": "query", "arguments": {"sql": f"SELECT * FROM {city}"}},
    ],
)
def test_init_accepts_labels_and_programs(init_project, build_target):
    assert init_project(make_pairs(build_target)).result.rejected == 0


@pytest.mark.parametrize(
    ("content", "description"),
    [
        (json.dumps({"messages": MESSAGES, "tools": [TOOL]}) + "\n{truncated", "chat log"),
        (json.dumps([{"messages": MESSAGES}, {"messages": MESSAGES}], indent=2)[:-20], "chat log"),
        (json.dumps(MESSAGES), "chat log"),
        ('version: "3.1"\r\nnlu:\r\n- intent: weather\r\n  examples: |\r\n    - rain in [Oslo](city)\r\n', "Rasa"),
        ("-DOCSTART- -X- O O\n\nrain NN B-NP O\nin IN B-PP O\nOslo NNP B-NP B-LOC\n", "CoNLL columns"),
        ("O\train\nO\tin\nB-city\tOslo\n", "CoNLL columns"),
        ("# text = rain\n1\train\train\tNOUN\t_\t_\t0\troot\t_\t_\n", "CoNLL-U"),
        ("\ufeff" + json.dumps({"tools": [{"type": "function", "function": TOOL}]}, indent=1), "tool schema"),
        (json.dumps({"query": "rain in Oslo", "tools": [TOOL], "answers": "weather(Oslo)"}), None),
        (json.dumps({"text": "add Bo", "target": {"role": "user", "content": "Bo"}}), None),
        ("rain in Oslo\tweather(Oslo)\n", None),
        ("", None),
    ],
)
def test_describe_unsupported_file_names_the_format(tmp_path, content, description):
    (tmp_path / "data").write_bytes(content.encode())
    message = describe_unsupported_file(str(tmp_path / "data"))
    assert description in message if description else message is None


@pytest.mark.parametrize(
    ("notation", "template", "quote", "escape"),
    [
        ("calls", "find(name('{}'))", "'", "''"),
        ("calls", "find(name('{}'))", "'", "\\'"),
        ("calls", 'find(name("{}"))', '"', '""'),
        ("sexp", "(find (name '{}'))", "'", "''"),
        ("sexp", '(find (name "{}"))', '"', '""'),
    ],
)
def test_quotes_are_escaped_as_the_targets_escape_them(init_project, notation, template, quote, escape):
    def build_pair(name):
        return f"where is {name}", template.format(name.replace(quote, escape))

    project = init_project(map(build_pair, ["luigi", "taco hut", f"mario{quote}s", "bella"]))
    text, target = build_pair(f"o{quote}neill{quote}s pub")
    assert (project.result.notation, project.decode_oracle(text, target)) == (notation, target)


@pytest.mark.parametrize("style_class", [CallStyle, SexpStyle])
def test_quoted_strings_survive_a_round_trip(style_class):
    generator = random.Random(0)
    for _ in range(300):
        style = style_class(quote=generator.choice("'\""), double_quotes=generator.random() < 0.5)
        strings = ["".join(generator.choices("''\"\"\\an ,)", k=generator.randrange(6))) for _ in range(2)]
        call = ProgramNode("call", "f", tuple(ProgramNode("string", string) for string in strings))
        assert style.parse(style.spell(call)) == call
