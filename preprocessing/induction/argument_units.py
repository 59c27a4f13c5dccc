"""Inferring the unit of a numeric argument, so that the parser converts other units and does not ignore them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import combinations, product
from typing import NamedTuple

from treewright.preprocessing.induction.arguments import Use
from treewright.preprocessing.notations.nodes import NUMBER
from treewright.preprocessing.notations.spans.formats import NO_DEFAULT_UNIT, Format
from treewright.preprocessing.notations.spans.matcher import SpanMatcher
from treewright.preprocessing.values.quantities.definitions import (
    ANY_CURRENCY,
    CURRENCIES,
    MONEY,
    UNITS,
    Unit,
    compute_ratio,
)
from treewright.preprocessing.values.units import Quantity, find_quantities

MAX_CONFLICT_FRACTION = 0.02  # of the numbers that the unit does not reproduce; so few are labeling errors
MIN_COPIED_UNIT_FRACTION = 0.1  # of the quantities whose unit another argument copies
_SAMPLE_SIZE, _MAX_TARGET_COUNT = 300, 4
_DIGITS = re.compile(r"\d+(?:\.\d+)?")


class ArgumentExamples(NamedTuple):
    call_name: str  # empty for a positional argument, whose `name` starts with its call's
    name: str
    uses: Sequence[Use]
    candidates: Sequence[list[Format]]  # for each of `uses`, the formats that reproduce it


class _Observation(NamedTuple):
    """A literal, the quantity in its sentence that states it, and the units in which the two are equal."""

    use: Use
    quantity: Quantity
    targets: list[Unit]


def apply_units(arguments: Sequence[ArgumentExamples]) -> list[list[list[Format]]]:
    """Return each argument's candidates. Where it has a unit, formats that convert replace those that ignore units."""
    labels: defaultdict[SpanMatcher, list[str]] = defaultdict(list)  # the literals of each pair
    for node, matcher in (use for argument in arguments for use in argument.uses if use.node.kind != "number"):
        labels[matcher].append(node.label)
    formats = {index: found for index, argument in enumerate(arguments) if (found := _infer_formats(argument, labels))}
    for index in _find_split_arguments(arguments, formats):
        del formats[index]
    return [
        [
            [form for form in formats.get(index, ()) if form.find_sources(*use, exact=True)] or candidates
            for use, candidates in zip(argument.uses, argument.candidates, strict=True)
        ]
        for index, argument in enumerate(arguments)
    ]


def _infer_formats(argument: ArgumentExamples, labels: dict[SpanMatcher, list[str]]) -> list[Format]:
    """Return the argument's formats, which have one unit and differ in sign or digits, or none if it has no unit."""
    examples = [example for example in zip(argument.uses, argument.candidates, strict=True) if _is_numeric(*example)]
    examples = examples[:: len(examples) // _SAMPLE_SIZE + 1]
    observations = [observation for use, _ in examples for observation in _observe_quantities(use)]
    targets = _rank_targets(observations, len(examples)) or (_parse_unit_name(argument.name) if examples else [])
    unit_labels = [label for observation in observations if (label := _find_unit_label(observation, labels))]
    if len(unit_labels) > MIN_COPIED_UNIT_FRACTION * len(observations):
        are_codes = all(label.lower() in CURRENCIES for label in unit_labels)
        targets = [target for target in targets if are_codes and target.base == ANY_CURRENCY]
    if not targets:
        return []
    shapes = _list_shapes(examples)
    best_formats, best_count = [], 0
    for target in targets[:_MAX_TARGET_COUNT]:
        for default in _rank_defaults(observations, target):
            clause = f" in {target.name}" + (f", default {default}" if default != target.name else "")
            formats = [Format(shape.kind, shape.template.replace("}", clause + "}")) for shape in shapes]
            matches = [any(form.find_sources(*use) for form in formats) for use, _ in examples]
            conflicts = [forms for (_, forms), is_match in zip(examples, matches, strict=True) if not is_match]
            if sum(map(bool, conflicts)) <= MAX_CONFLICT_FRACTION * len(examples) and sum(matches) > best_count:
                best_formats, best_count = formats, sum(matches)
    return best_formats


def _is_numeric(use: Use, candidates: list[Format]) -> bool:
    """Whether a literal is a number, or a string such as `PT45M` that is no copy of the sentence's words."""
    return bool(NUMBER.fullmatch(use.node.label)) or (bool(candidates) and all(map(_is_number_format, candidates)))


def _is_number_format(form: Format) -> bool:
    return form.parts.conversion in ("number", "float")


def _list_shapes(examples: Sequence[tuple[Use, list[Format]]]) -> list[Format]:
    """Return formats without a unit for the way in which the literals are written: sign, decimals and affixes."""
    counts = Counter(
        form for _, forms in examples for form in forms if _is_number_format(form) and form.kind != "number"
    )
    if any(use.node.kind == "number" for use, _ in examples) or not counts:
        signs = ("", "*-1") if any(use.node.label.startswith("-") for use, _ in examples) else ("",)
        return [Format("number", f"{{{name}{sign}}}") for sign, name in product(signs, ("number", "float"))]
    return [max(counts, key=lambda form: (counts[form], form.parts.decimals is None))]


def _observe_quantities(use: Use) -> Iterator[_Observation]:
    digits = _DIGITS.search(use.node.label)
    if not digits or not (value := Decimal(digits[0])):
        return
    quantities = use.matcher.get_quantity_spans().values()
    if any(quantity.parts[0].unit is None and quantity.parts[0].value == value for quantity in quantities):
        return  # the `2` of `2 rooms for 2 days`
    for quantity in quantities:
        unit = quantity.parts[0].unit
        if unit and unit.name != "degree" and not quantity.is_implied:
            units = (target for target in UNITS.values() if target.dimension == unit.dimension)
            if targets := [target for target in units if quantity.convert(target) in (value, -value)]:
                yield _Observation(use, quantity, targets)


def _rank_targets(observations: Sequence[_Observation], example_count: int) -> list[Unit]:
    """Return the units that enough observations agree on. In a tie, a stated unit precedes any other."""
    counts = Counter(target for observation in observations for target in observation.targets)
    stated = {observation.quantity.parts[-1].unit for observation in observations}

    def is_supported(target: Unit) -> bool:
        if target in stated or (target.name == ANY_CURRENCY and any(unit and unit.size == 1 for unit in stated)):
            return counts[target] >= min(2, example_count / 4)
        return len({item.use.node.label for item in observations if target in item.targets}) > 1  # one may be chance

    targets = filter(is_supported, counts)
    return sorted(targets, key=lambda target: (-counts[target], target not in stated, target.base == ANY_CURRENCY))


def _rank_defaults(observations: Sequence[_Observation], target: Unit) -> list[str]:
    """Return the candidate units of a bare number. It has none unless one unit predominates or examples show one."""
    counts = Counter[str]()
    for observation in observations:
        unit = observation.quantity.parts[0].unit
        if unit and len(observation.quantity.parts) == 1 and compute_ratio(unit, target):
            counts[unit.name.replace(unit.base, ANY_CURRENCY) if target.base == ANY_CURRENCY else unit.name] += 1
    majority = [name for name, count in counts.items() if 2 * count > counts.total()] if counts else [target.name]
    return list(dict.fromkeys([*majority, NO_DEFAULT_UNIT, target.name, *counts]))


def _parse_unit_name(argument_name: str) -> list[Unit]:
    """Return the unit in a name such as `delay_minutes`. A singular, as in `hour`, is more often a date's field."""
    words = re.findall(r"[A-Z]?[a-z]+", argument_name)
    name = words[-1].lower() if words and "per" not in map(str.lower, words) else ""
    unit = UNITS.get(name[:-1]) if name.endswith("s") else None
    return [unit] if unit and unit.dimension not in (MONEY, "temperature") else []


def _find_unit_label(observation: _Observation, labels: dict[SpanMatcher, list[str]]) -> str | None:
    """Return the literal of the same pair that copies the quantity's unit, such as the `hours` of `2 hours`."""
    sentence, quantity = observation.use.matcher.sentence, observation.quantity
    quantities = find_quantities(sentence.text, sentence.locale)  # with ranges that include the units
    whole = next((whole for whole in quantities if whole.start <= quantity.start < whole.end), quantity)
    for label in labels.get(observation.use.matcher, ()):
        for start, end in map(sentence.get_offsets, observation.use.matcher.find(label)):
            if whole.start <= start and end <= whole.end and not start <= quantity.start < end:
                return label
    return None


def _find_split_arguments(arguments: Sequence[ArgumentExamples], formats: dict[int, list[Format]]) -> set[int]:
    """Return the arguments that each hold one unit of a quantity, such as `hours` and `minutes` of one call."""
    indices_by_call: defaultdict[str, list[int]] = defaultdict(list)
    for index in formats:
        argument = arguments[index]
        indices_by_call[argument.call_name or argument.name.rpartition("_arg")[0]].append(index)

    def collect_sentences(index: int) -> set[SpanMatcher]:
        uses = arguments[index].uses
        return {use.matcher for use in uses if any(form.find_sources(*use) for form in formats[index])}

    split_indices = set()
    for indices in indices_by_call.values():
        for first, second in combinations(indices, 2):
            unit, other = formats[first][0].parts.unit, formats[second][0].parts.unit
            is_subunit = unit and other and unit != other and unit.dimension == other.dimension
            if is_subunit and collect_sentences(first).isdisjoint(collect_sentences(second)):
                split_indices |= {first, second}
    return split_indices
