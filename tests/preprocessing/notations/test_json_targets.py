import json
import random
import re
import uuid

import pytest

from treewright.preprocessing.notations.json.language import JsonStyle
from treewright.preprocessing.notations.nodes import ProgramNode
from treewright.preprocessing.trees import ProgramError

CITIES = ["Oslo", "Lima", "New York", "Cairo", "Perth", "Delhi", "Quito", "Bern", "Accra", "Hanoi"]
FRUITS = ["apples", "pears", "limes", "figs", "plums", "kiwis", "melons", "lemons", "grapes"]
PREFIXES = ["weather in", "is it raining in", "tell me the forecast for"]


def make_pairs(build_target):
    sentences = [(f"{PREFIXES[index % 3]} {city}", city) for index, city in enumerate(CITIES)]
    return [(text, build_target(text, city)) for text, city in sentences]


def suggest_style(pairs):
    targets = [json.dumps(target) for _, target in pairs]
    return JsonStyle.suggest(targets, [text for text, _ in pairs]).fit(targets)


def make_id(seed, prefix=""):
    return prefix + "".join(random.Random(seed).choices("abcdefXYZ0123456789", k=12))


def make_call(city, encode=json.dumps):
    return {"name": "weather", "arguments": encode({"city": city})}


@pytest.mark.parametrize("encode", [json.dumps, dict])
@pytest.mark.parametrize(
    "fields", [{}, *({"arguments": value} for value in ("", " ", None, "null", [], {}, "{}", '"{}"'))]
)
def test_envelope_reads_every_empty_form_alike(encode, fields):
    row = {"name": "time"} | fields
    style = suggest_style([*make_pairs(lambda _, city: make_call(city, encode)), ("what time is it", row)])
    assert style.parse(json.dumps(row)) == ProgramNode("call", "time")
    assert style.write(style.parse(json.dumps(make_call("Turin")))) == json.dumps(make_call("Turin", encode))


@pytest.mark.parametrize("encode", [json.dumps, dict])
@pytest.mark.parametrize(
    "row",
    [
        *(make_call("Rome", other) for other in (dict, json.dumps, repr, lambda value: json.dumps(json.dumps(value)))),
        {"name": "weather", "parameters": {"city": "Rome"}},
    ],
)
def test_envelope_writes_the_usual_encoding(encode, row):
    style = suggest_style([*make_pairs(lambda _, city: make_call(city, encode)), ("weather in Rome", row)])
    assert style.write(style.parse(json.dumps(row))) == json.dumps(make_call("Rome", encode))


def test_envelope_rejects_only_the_malformed_row(init_project):
    malformed = ("weather in Rome", {"name": "weather", "arguments": '{"city": "Ro'})
    project = init_project([*make_pairs(lambda _, city: make_call(city)), malformed])
    assert [problem.line for problem in project.result.train.problems] == [11]
    assert project.decode_oracle("weather in Turin", make_call("Turin")) == json.dumps(make_call("Turin"))


def test_envelope_keeps_extra_keys_outside_the_call(init_project):
    project = init_project(make_pairs(lambda _, city: make_call(city) | {"server": "ab"[len(city) % 2]}))
    target = make_call("Turin") | {"server": "b"}
    assert project.decode_oracle("weather in Turin", target) == json.dumps(target)
    assert not project.is_exact_match(target, target | {"server": "a"})


def test_envelope_keeps_the_spacing_of_encoded_arguments():
    pairs = make_pairs(lambda _, city: make_call(city, lambda value: json.dumps(value, separators=(",", ":"))))
    style, text = suggest_style(pairs), json.dumps(pairs[0][1])
    assert style.write(style.parse(text)) == text


PROVIDERS = {
    "openai": lambda id_, city: [{"index": 0, "id": f"call_{id_}", "type": "function", "function": make_call(city)}],
    "responses": lambda id_, city: (
        {"type": "function_call", "id": f"fc_{id_}", "call_id": f"call_{id_}"} | make_call(city) | {"status": "done"}
    ),
    "anthropic": lambda id_, city: {"type": "tool_use", "id": f"toolu_{id_}", "name": "f", "input": {"city": city}},
    "bedrock": lambda id_, city: {"toolUse": {"toolUseId": f"tooluse_{id_}", "name": "f", "input": {"city": city}}},
    "gemini": lambda id_, city: {"functionCall": {"name": "f", "args": {"city": city}, "id": id_}},
    "mcp": lambda id_, city: {"jsonrpc": "2.0", "id": id_, "method": "tools/call", "params": make_call(city, dict)},
    "flat": lambda id_, city: {"id": id_, "action": "weather", "city": city},
    "unusual_key": lambda id_, city: {"trace": id_} | make_call(city),
}


@pytest.mark.parametrize("build_target", PROVIDERS.values(), ids=PROVIDERS)
def test_call_ids_are_neither_learned_nor_scored(init_project, build_target):
    project = init_project(make_pairs(lambda _, city: build_target(make_id(city), city)))
    target = build_target(make_id("new"), "Turin")
    output = project.decode_oracle("weather in Turin", target)
    assert re.sub("[0-9a-f]{12}", make_id("new"), output) == json.dumps(target)
    assert project.is_exact_match(output, target)
    assert not project.is_exact_match(output, build_target(make_id("new"), "Porto"))
    assert not any(make_id(city) in output + project.language.grammar.source for city in CITIES)


@pytest.mark.parametrize(
    ("make_call_id", "pattern"),
    [
        (lambda city: "call_1", '"call_[0-9a-f]{9}"'),
        (lambda city: CITIES.index(city), r"\d{10}"),
        (lambda city: str(uuid.uuid5(uuid.NAMESPACE_DNS, city)), '"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"'),
    ],
)
def test_generated_id_has_the_format_of_the_targets(make_call_id, pattern):
    pairs = make_pairs(lambda _, city: {"id": make_call_id(city)} | make_call(city))
    style = suggest_style(pairs)
    assert re.fullmatch(pattern, json.dumps(json.loads(style.write(style.parse(json.dumps(pairs[0][1]))))["id"]))


def test_parallel_calls_get_distinct_ids_and_their_indexes():
    style = suggest_style(make_pairs(lambda _, city: PROVIDERS["openai"](make_id(city), city)))
    calls = json.loads(style.write(style.parse(json.dumps(2 * PROVIDERS["openai"]("1", "Oslo")))))
    assert [call["index"] for call in calls] == [0, 1]
    assert calls[0]["id"] != calls[1]["id"]


@pytest.mark.parametrize(
    "build_pair",
    [
        lambda n: (f"cancel order {make_id(n)}", {"action": "cancel", "id": make_id(n)}),
        lambda n: (f"cancel order {100 + n}", {"action": "cancel", "id": 100 + n}),
        lambda n: (f"cancel order {make_id(n)}", {"id": make_id(n), "name": "cancel", "arguments": {}}),
        lambda n: ("open the door", {"action": "open", "id": f"door_lock_{n % 2}"}),
        lambda n: ("play it", {"name": "play", "arguments": {"id": make_id(n)}}),
        lambda n: (f"rooms {n} to {n + 4}", {"action": "book", "what": "rooms", "start": n, "end": n + 4}),
        lambda n: (f"{n} apples", {"action": "buy", "item": "apples", "count": n}),
        lambda n: ("chain", [{"id": f"call_{k}", "name": "f", "args": {"input": "$call_a"}} for k in "ab"]),
    ],
)
def test_real_arguments_are_not_metadata(build_pair):
    assert suggest_style([build_pair(n) for n in range(12)]).metadata == {}


def count_words(text, start):
    return len(text[:start].split())


OFFSET_LAYOUTS = {
    "rasa": lambda text, start, end: {"start": start, "end": end},
    "inclusive": lambda text, start, end: {"startPos": start, "endPos": end - 1},
    "length": lambda text, start, end: {"offset": start, "length": end - start},
    "start_only": lambda text, start, end: {"answer_start": start},
    "list": lambda text, start, end: {"span": [start, end]},
    "nested": lambda text, start, end: {"range": {"from": start, "to": end}},
    "words": lambda text, start, end: {"first": count_words(text, start), "last": count_words(text, end) - 1},
}


@pytest.mark.parametrize("build_offsets", OFFSET_LAYOUTS.values(), ids=OFFSET_LAYOUTS)
def test_offsets_are_computed_from_the_sentence(init_project, build_offsets):
    def build_target(text, city):
        offsets = build_offsets(text, text.index(city), text.index(city) + len(city))
        return {"intent": "weather", "entities": [offsets | {"entity": "city", "value": city}]}

    project = init_project(make_pairs(build_target))
    text, other_text = "I wonder how cold it is up in San Luis Obispo today", "in San Luis Obispo"
    output = project.decode_oracle(text, build_target(other_text, "San Luis Obispo"))
    assert output == json.dumps(build_target(text, "San Luis Obispo"))
    assert project.is_exact_match(output, build_target(other_text, "San Luis Obispo"))


def make_entities(*entities):
    keys = ("entity", "value", "start", "end")
    return {"intent": "weather", "entities": [dict(zip(keys, entity, strict=False)) for entity in entities]}


def test_offsets_of_a_repeated_value_differ_and_those_of_a_synonym_are_omitted(init_project):
    pairs = make_pairs(lambda text, city: make_entities(("city", city, text.index(city), len(text))))
    project = init_project([*pairs, *3 * [("rain in the big apple", make_entities(("city", "NYC", 8, 21)))]])
    target = make_entities(("city", "Rome", 14, 18), ("city", "Rome", 22, 26))
    assert project.decode_oracle("Romeo goes to Rome or Rome", target) == json.dumps(target)
    output = project.decode_oracle("rain in the big apple", make_entities(("city", "NYC", 8, 21)))
    assert output == json.dumps(make_entities(("city", "NYC")))


def test_offsets_count_utf16_code_units_if_the_targets_do(init_project):
    def build_pair(city):
        return f"\U0001f327 in {city}", make_entities(("city", city, 6, 6 + len(city)))

    text, target = build_pair("Reykjavik")
    assert init_project(map(build_pair, CITIES)).decode_oracle(text, target) == json.dumps(target)


MAP_TARGETS = {
    "argument": lambda items: {"name": "order", "arguments": {"items": items}},
    "encoded": lambda items: {"name": "order", "arguments": json.dumps({"items": items})},
    "arguments": lambda items: {"name": "order", "arguments": items},
    "root": lambda items: items,
    "fixed_key": lambda items: {"name": "order", "arguments": {"items": {"unit": "piece"} | items}},
    "object_values": lambda items: {"cart": {key: {"count": count} for key, count in items.items()}},
}


@pytest.mark.parametrize("build_target", MAP_TARGETS.values(), ids=MAP_TARGETS)
def test_map_keys_are_copied_and_their_order_is_not_scored(init_project, build_target):
    project = init_project([(f"order {n} {fruit}", build_target({fruit: n})) for n, fruit in enumerate(FRUITS, 2)])
    target = build_target({"sweet potatoes": 60, "carrots": 70})
    assert project.decode_oracle("order 60 sweet potatoes and 70 carrots", target) == json.dumps(target)
    assert project.is_exact_match(target, build_target({"carrots": 70, "sweet potatoes": 60}))
    assert not project.is_exact_match(target, build_target({"carrots": 60, "sweet potatoes": 70}))


def test_map_with_a_repeated_key_is_an_error():
    style = JsonStyle(maps={"$": []}, python=True)
    for text in ('{"figs": 1, "figs": 2}', "{'figs': 1, 'figs': 2}"):
        with pytest.raises(ProgramError, match="'figs' occurs twice"):
            style.parse(text)
    program = style.parse('{"figs": 1}')
    entries = program.children[0]
    with pytest.raises(ProgramError, match="'figs' occurs twice"):
        style.write(program._replace(children=(entries._replace(children=2 * entries.children),)))


def test_suggest_does_not_infer_map_from_mentioned_parameters():
    units = ["hours", "minutes", "seconds"]
    pairs = [(f"wait {n} {unit}", {"name": "wait", "args": {"for": {unit: n}}}) for n in range(5) for unit in units]
    assert suggest_style(pairs).maps == {}


def test_options_without_metadata_or_maps_keep_every_key():
    style = JsonStyle.model_validate({"calls": {"$": {"name": "name"}}})
    text = '{"name": "f", "id": "call_1", "input": {"figs": 1}, "start": 3}'
    assert list(style.parse(text).named) == ["id", "input", "start"]
    assert style.write(style.parse(text)) == text
