"""The raw questions of GEO, ATIS and JOBS, with logical forms converted to the prepared corpora's notation."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase

from treewright.preprocessing.config import LanguageConfig, SplitName
from treewright.preprocessing.corpora.built_in import CORPORA, CorpusError, get_corpus_file, read_lines
from treewright.preprocessing.languages.base import Language, load_language
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.shards import Reject
from treewright.preprocessing.trees import ProgramError, Tree, map_primitives
from treewright.utils.errors import ExampleError

RAW_FILES: dict[str, dict[SplitName, str]] = {
    "geo": {"train": "raw/geosents600-typed.ccg.dev", "test": "raw/geosents280-typed.ccg.test"},
    "atis": {"train": "raw/atis_train.tsv", "dev": "raw/atis_dev.tsv", "test": "raw/atis_test.tsv"},
    "jobs": {"train": "raw/job_prolog_train.tsv", "test": "raw/job_prolog_test.tsv"},
}


def read_raw_pairs(name: str, split: SplitName) -> Iterator[Pair | Reject]:
    """Yield one record per question: a Reject if its logical form cannot be parsed."""
    if split not in RAW_FILES.get(name, ()):
        available = "; ".join(f"{corpus}: {', '.join(files)}" for corpus, files in RAW_FILES.items())
        raise CorpusError(f"'{name}' has no raw {split} questions; these have them ({available})")
    file = get_corpus_file(name, RAW_FILES[name][split])
    pairs = _read_geo_pairs(file) if name == "geo" else CORPORA[name].read([file], split)
    prolog = load_language(LanguageConfig(name="prolog"))
    for row, pair in enumerate(pairs):
        if isinstance(pair, Reject):
            yield replace(pair, row=row)
            continue
        try:
            yield replace(
                pair,
                target=_convert_jobs_form(pair.target, prolog) if name == "jobs" else _convert_lambda_form(pair.target),
            )
        except ExampleError as error:
            yield Reject(row, pair.source, pair.line, pair.text, pair.target, pair.text, str(error))


def _read_geo_pairs(file: Path) -> Iterable[Pair]:
    lines = [
        (line_number, line)
        for line_number, line in enumerate(read_lines(file), 1)
        if line.strip() and not line.startswith("//")
    ]
    if len(lines) % 2:
        raise CorpusError(f"{file}: a question lacks its form; restore the corpus's own file")
    return (
        Pair(text, form, str(file), line_number)
        for (line_number, text), (_, form) in zip(lines[::2], lines[1::2], strict=True)
    )


def _convert_lambda_form(form: str) -> str:
    """Raw ATIS has `_from` and `denver:_ci`. Its test file also has `$v0` or `$x`, and may omit the last bracket."""
    form = re.sub(r"(?<![^\s:])_", "", form) + ")" * (form.count("(") - form.count(")"))
    if re.search(r"\$[a-z]", form):  # the prepared forms number their variables in order of use
        names = list(dict.fromkeys(re.findall(r"\$\w+", form)))
        form = re.sub(r"\$\w+", lambda name: f"${names.index(name[0])}", form)
    return " ".join(re.findall(r"[()]|[^\s()]+", form))


def _convert_jobs_form(form: str, prolog: Language) -> str:
    """`answer(J,(job(J),loc(J,C),const(C,austin)))` becomes `job ( ANS ) , loc ( ANS , austin )`."""
    answer = prolog.read_checked(form)
    match answer.fields:
        case {"predicate": "answer", "arguments": [variable, body]} if body.constructor == "Nested":
            names = {variable.fields.get("variable"): "ANS"}
        case _:
            raise ProgramError("the form is not `answer(Variable, Goal)`")

    def is_constant(goal: Tree) -> bool:
        return goal.fields.get("predicate") == "const" and len(goal["arguments"]) == 2

    constants = {goal["arguments"][0].fields.get("variable"): goal for goal in filter(is_constant, body.walk())}
    for node in list(body.walk()):
        if node.constructor == "And":
            node.fields["arguments"] = [goal for goal in node["arguments"] if not is_constant(goal)] or node[
                "arguments"
            ]
        elif node.constructor == "Apply" and not is_constant(node):
            node.fields["arguments"] = [
                constants[name]["arguments"][1] if (name := term.fields.get("variable")) and name in constants else term
                for term in node["arguments"]
            ]
    unused_names = iter(ascii_uppercase)

    def rename(name: str) -> str:
        return names.get(name) or names.setdefault(name, next(unused_names, name))

    goal = map_primitives(
        body["goal"], prolog.grammar, lambda field, value: rename(value) if field.type == "var" else value
    )
    return prolog.write(goal)
