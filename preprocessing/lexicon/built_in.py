"""Initial phrases of the GEO, ATIS and JOBS lexicons. `lexicon.learning` extends and counts them."""

import re
from collections.abc import Iterator, Sequence

from treewright.preprocessing.corpora.built_in import get_corpus_file, read_lines
from treewright.preprocessing.lexicon.entries import Entry
from treewright.preprocessing.lexicon.readings import Lexicon
from treewright.preprocessing.sentences import Pair

# Types that the prepared corpora replace by placeholders. The model generates other constants, like `morning:pd`.
_ATIS_ENTITY_TYPES = ("ci", "ap", "al", "da", "mn", "fb", "ac", "rc", "st", "yr")
_JOBS_PERIODS = ("year", "month", "hour")
_JOBS_TYPES = {
    **{name: f"{name}id" for name in ("language", "platform", "area", "title", "company", "loc", "application")},
    "recruiter": "recruiterid",
    "req_deg": "degid",
    "des_deg": "degid",
}


def build_seed_lexicon(name: str, raw_pairs: Sequence[Pair]) -> Lexicon:
    """Build the initial lexicon of corpus `name` from its raw training pairs."""
    entries = {"geo": _generate_geo_entries, "atis": _generate_atis_entries, "jobs": _generate_jobs_entries}[name](
        raw_pairs
    )
    return Lexicon(entries=list(dict.fromkeys(entries)), unnumbered=("num_salary",) if name == "jobs" else ())


def _generate_geo_entries(raw_pairs: Sequence[Pair]) -> Iterator[Entry]:
    lines = read_lines(get_corpus_file("geo", "raw/geography-db.txt"))

    def read_facts(predicate: str) -> list[list[str]]:
        fact_lines = (line for line in lines if line.startswith(f"{predicate}("))
        return [[name or number for name, number in re.findall(r"'([^']*)'|(\d[\d.e+]*)", line)] for line in fact_lines]

    def make_entries(entity_type: str, constant: str, *phrases: str) -> Iterator[Entry]:
        value = f"{'_'.join(constant.replace('.', '').split())}:{entity_type}"
        return (Entry(phrase, value, entity_type) for phrase in phrases)

    for country, *_ in read_facts("country"):
        yield from make_entries("co", country, country)
    states = read_facts("state")
    for state, *_ in states:
        yield from make_entries("s", state, state, f"{state} state")
    # Among cities with one name, the largest is first, and is the default unless training pairs override it.
    cities = [city[:3] for city in sorted(read_facts("city"), key=lambda city: -float(city[3]))]
    cities += [[state, code, city] for state, code, capital, *rest in states for city in (capital, *rest[3:])]
    state_names = {code: state for state, code, *_ in states}
    train_constants = (constant for pair in raw_pairs for constant in re.findall(r"(\w+)_(\w\w):c\b", pair.target))
    cities += [
        [state_names[code], code, city.replace("_", " ")] for city, code in train_constants if code in state_names
    ]
    for state, code, city in cities:
        forms = (f"{city} {state}", f"{city} {code}", f"{city} city", f"city of {city}")
        # `portland or` and `gary in` would consume the word after the name.
        yield from make_entries(
            "c", f"{city} {code}", city, *(form for form in forms if form[-3:] not in (" or", " in"))
        )
    rivers = [river for river, *_ in read_facts("river")]
    for river in rivers:
        yield from make_entries("r", f"{river} river", river, f"{river} river", f"river {river}")
    for _, _, name, *_ in read_facts("mountain"):
        yield from make_entries("m", f"mount {name}", f"mount {name}", f"mt {name}", name)
    for _, _, name, *_ in read_facts("highlow"):
        yield from make_entries("m", name, name, name.replace("mount ", "mt "))
    for name in [*(city for _, _, city in cities), *rivers]:
        yield from make_entries("n", name, f"named {name}", f"called {name}", name)


def _generate_atis_entries(raw_pairs: Sequence[Pair]) -> Iterator[Entry]:
    lines = read_lines(get_corpus_file("atis", "raw/lexicon.txt"))
    lexicon_rows = [
        match.groups() for line in lines if (match := re.fullmatch(r"(.+?) *:- NP : +(\S+):(\w+)\s*", line))
    ]
    train_constants = [constant for pair in raw_pairs for constant in re.findall(r"(\S+):(\w+)", pair.target)]
    for phrase, name, entity_type in [
        *lexicon_rows,
        *((name.replace("_", " "), name, entity_type) for name, entity_type in train_constants),
    ]:
        # The file lists only the numbers and times that occur in the corpus. The templates match all of them.
        if entity_type in _ATIS_ENTITY_TYPES or (entity_type == "ti" and not re.search(r"\d|^one", phrase)):
            yield Entry(phrase, f"{name}:{entity_type}", entity_type)
    for name, entity_type in train_constants:
        if entity_type == "rc":
            yield Entry(name.replace("_", ""), f"{name}:rc", "rc")
    for phrase in (
        "{time}",
        "{time} at night",
        *(f"{{time}} in the {period}" for period in ("morning", "afternoon", "evening")),
    ):
        yield Entry(phrase, "{hhmm}:ti", "ti")
    yield Entry("{ordinal}", "{ordinal}:dn", "dn")
    for phrase, entity_type in [
        ("{number} dollars", "do"),
        ("${number}", "do"),
        *(("{number}", suffix) for suffix in ("dn", "fn", "do")),
    ]:
        yield Entry(phrase, f"{{number}}:{entity_type}", entity_type)
    for day in range(1, 32):  # a day of the month is more likely than any number
        yield Entry(str(day), f"{day}:dn", "dn")


def _generate_jobs_entries(raw_pairs: Sequence[Pair]) -> Iterator[Entry]:
    """The lexicon file has no types. A constant gets the types of its uses in training, or all types if unused."""
    types: dict[str, dict[str, None]] = {}
    for pair in raw_pairs:
        for predicate, value in re.findall(r"(\w+) \( \w+ , ('[^']*'|\S+) \)", pair.target):
            if predicate in _JOBS_TYPES and not re.fullmatch("ANS|[A-Z]", value):
                types.setdefault(value, {})[_JOBS_TYPES[predicate]] = None
    values_by_name = {value.strip("'"): value for value in types}
    phrase_names = [(name, name) for name in values_by_name]
    for line in read_lines(get_corpus_file("jobs", "raw/jobqueries640_lexicon")):
        if (match := re.match(r"parse\(N_CONSTANT, \[(.*)\], '(.*)'\)", line)) and match[2] not in _JOBS_PERIODS:
            phrase_names.append((match[1].replace(",", " ").replace("'", ""), match[2]))
    for phrase, name in phrase_names:
        value = values_by_name.get(name, f"'{name}'" if " " in name else name)
        for entity_type in types.get(value, dict.fromkeys(_JOBS_TYPES.values())):
            yield Entry(phrase.lower(), value, entity_type)
    for entity_type in dict.fromkeys(_JOBS_TYPES.values()):
        yield Entry("{quoted}", "'{quoted}'", entity_type)
    yield Entry("{number}", "{number}", "year")
    yield Entry("{number}", "{number}", "num_salary")
