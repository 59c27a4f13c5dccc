import json
from pathlib import Path

import pytest

import treewright
from treewright.preprocessing.asdl import GrammarError
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.transitions.registry import create_transition_system
from treewright.preprocessing.trees import ProgramError
from treewright.utils.errors import TreewrightError

EXAMPLES = Path(__file__).parents[2] / "examples"


class Project:
    def __init__(self, directory):
        self.file, self.output = directory / "pairs.jsonl", directory / "out"

    def save(self, pairs):
        self.file.write_text("".join(json.dumps({"text": text, "target": target}) + "\n" for text, target in pairs))

    def init(self, pairs, **options):
        self.save(pairs)
        return treewright.init(self.file, self.output, **options)

    @property
    def language(self):
        return load_language(treewright.load_config(self.output / "config.yaml").language)

    def written(self, text, target):
        """Return the output of a model that predicts the oracle actions."""
        language = self.language
        sentence = tokenize_sentence(text, treewright.load_config(self.output / "config.yaml").text)
        system = create_transition_system("asdl", language)
        actions = system.actions(language.mask(language.read_checked(target), sentence), sentence)
        return language.write(language.unmask(system.build(actions, sentence), sentence))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def format_call(name, /, **arguments):
    return json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)


# Pairs of a notation and a target template.
TARGET_TEMPLATES = [
    ("sexp", '(go (city "{city}") {n})'),
    ("sexp", "( go ( city '{city}' ) {n} )"),
    ("sexp", "(go :to en.city.{snake} :days {n})"),
    ("sexp", "GO {snake}:c {n}"),
    ("calls", "go(city('{lower}'), {n}, _)"),
    ("calls", "go ( cityid ( {lower} , _ ) , {n} )"),
    ("calls", 'trip.go(to=["{city}"],days={n}.0).'),
    ("calls", "go('{upper}'); stay({n})"),
    ("goals", "answer(A,(trip(A),to(A,B),const(B,'{city}'),\\+((days(A,C),const(C,{n})))))"),
    ("goals", "trip(Trip), to(Trip, {snake}), days(Trip, {n})."),
    ("intents", "[IN:GO spend [SL:DAYS {n} ] days in [SL:CITY {city} ] ! ]"),
    ("intents", "[IN:GO spend {n} days [SL:PLACE [IN:FIND in [SL:CITY {lower} ] ] ] ! ]"),
    ("intents", "[IN:GO [SL:DAYS {n} ] [SL:CITY [IN:FIND [SL:NAME {city} ] ] ] ]"),
    ("intents", "[go [to-city {lower}] [days {n}]]"),
    ("json", '{{"name": "go", "arguments": {{"name": "{city}", "days": {n}, "code": "{n}", "paid": false}}}}'),
    ("json", '[{{"tool":"go","first-city":["{city}"],"stay":{{"days":{n}}}}}]'),
    ("json", r'{{"type": "function", "function": {{"name": "go", "arguments": "{{\"to\": \"{city}\"}}"}}}}'),
    ("json", "{{'intent': 'travel', 'slots': {{'to': '{city}', 'paid': True}}}}"),
    ("json", '{{\n  "city": "{city}",\n  "days": {n}\n}}'),
]


@pytest.mark.parametrize(("notation", "spelling"), TARGET_TEMPLATES)
def test_init_formats_unseen_values_like_targets(project, notation, spelling):
    def make_pair(city, n):
        forms = {"lower": city.lower(), "upper": city.upper(), "snake": city.lower().replace(" ", "_")}
        return f"spend {n} days in {city}!", spelling.format(city=city, n=n, **forms)

    result = project.init(
        [make_pair("Oslo", 3), make_pair("New York", 14), make_pair("Lima", 5), make_pair("Cape Town", 21)]
    )
    assert (result.notation, result.train.spelt_exactly) == (notation, 1)
    text, target = make_pair("San Luis Obispo", 90)
    assert project.written(text, target) == target


@pytest.mark.parametrize(
    ("notation", "targets"),
    [
        ("lambda", ["( lambda $0 e ( state $0 ) )", "( count $0 ( and ( river $0 ) ( loc $0 s0 ) ) )", "s0"]),
        ("goals", ["answer(_15,(job(_15),lang(_15,L),const(L,c++)))", "answer(Job,(job(Job),\\+ at(Job,'IBM')))"]),
        ("python", ["x = f(a) + 1", "return y[0].strip()", "print(a)"]),
    ],
)
def test_init_detects_built_in_languages(project, notation, targets):
    result = project.init([(f"sentence {index}", target) for index, target in enumerate(targets)])
    assert (result.notation, result.train.producible) == (notation, 1)


def test_init_goals_notation_normalizes_order_and_variable_names(project):
    jobs = [
        (f"{x} jobs", f"answer(_1{n},(job(_1{n}),lang(_1{n},L),const(L,{x})))") for n, x in enumerate(["c++", "ada"])
    ]
    project.init([*jobs, ("c in oslo", "answer(J,(loc(J,_7),const(_7,oslo),lang(J,C),const(C,c),job(J)))")])
    gold = "answer(X,(loc(X,P),lang(X,L),const(L,'visual j++'),job(X),const(P,lima)))"
    output = project.written("visual j++ jobs in lima", gold)
    assert output == "answer(A,(job(A),lang(A,B),const(B,'visual j++'),loc(A,C),const(C,lima)))"
    language = project.language
    judgments = [
        language.judge(language.read(gold), language.read(x), None) for x in (output, output.replace("j++", "c"))
    ]
    assert [judgment["equivalent"] for judgment in judgments] == [True, False]
    assert project.init(jobs, notation="prolog", force=True).train.producible == 1


def test_init_orders_goal_without_copied_value_by_trigger_word(project):
    goals = ["job(A)", "loc(A,oslo)", "title(A,'Developer')", "req_exp(A)", "loc(A,lima)"]
    text, target = "oslo jobs in development with experience or lima", f"answer(A,({','.join(goals)}))"
    shuffled = f"answer(A,({','.join(reversed(goals))}))"
    project.init([(text, target), (f"{text} ?", shuffled)], notation="goals")
    assert project.written(text, shuffled) == target


def test_init_grammar_allows_unseen_combinations(project):
    targets = ["count(state(all))", "count(major(river(all)))", "largest(river(next_to(state(all))))"]
    project.init([(f"q{index}", target) for index, target in enumerate(targets)])
    assert project.written("q", "largest(major(state(all)))") == "largest(major(state(all)))"


def test_init_copies_literals_verbatim_from_sentence(project):
    pairs = [("wake me at 4pm", format_call("alarm", at="4 pm")), ("at 6am", format_call("alarm", at="6am"))]
    assert project.init([*pairs, ("北京的天气", format_call("weather", city="北京"))]).train.producible == 1
    assert project.written("at 9pm", format_call("alarm", at="9 pm")) == format_call("alarm", at="9pm")
    assert project.written("上海明天的天气", format_call("weather", city="上海")) == format_call("weather", city="上海")


def test_init_infers_consistent_target_spacing(project):
    project.init([(f"at {n}pm?", f"[IN:ALARM at [SL:TIME {n} pm ] ? ]") for n in (4, 5, 6)])
    assert project.written("or at 11pm?", "[IN:ALARM or at [SL:TIME 11pm ]?]") == "[IN:ALARM or at [SL:TIME 11 pm ] ? ]"


def test_init_parses_number_words_and_thousands_separators(project):
    project.init([(f"pay {n}", format_call("pay", sum=n)) for n in (5, 80, 2.5)])
    for number_text, number in [("1,200", 1200), ("twenty one", 21), ("19.50", 19.5), ("-3", -3)]:
        assert project.written(f"pay {number_text}", format_call("pay", sum=number)) == format_call("pay", sum=number)


def test_init_restricts_arguments_per_tool(project):
    project.init(
        [("oslo 3", format_call("weather", city="oslo", days=3)), ("timer 5", format_call("timer", minutes=5))]
    )
    language = project.language
    for wrong in (
        format_call("timer", city="oslo"),
        format_call("timer", minutes="5"),
        format_call("timer", minutes=[5, 5]),
    ):
        with pytest.raises(ProgramError):
            language.read(wrong)
    reordered = '{"arguments": {"days": 3, "city": "oslo"}, "name": "weather"}'
    keys = [
        language.canonical(language.read(text)) for text in (reordered, format_call("weather", city="oslo", days=3))
    ]
    assert keys[0] == keys[1] != language.canonical(language.read(format_call("weather", city="oslo", days=3.0)))


WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "unit": {"$ref": "#/$defs/unit"}, "days": {"type": "integer"}},
    "required": ["city"],
}
UNIT = {"$defs": {"unit": {"enum": ["celsius", "kelvin"]}}}


@pytest.mark.parametrize(
    "schema",
    [
        UNIT | {"tools": [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]},
        UNIT | {"weather": WEATHER},
        UNIT | {"oneOf": [{"properties": {"name": {"const": "weather"}, "arguments": WEATHER}}]},
    ],
)
def test_init_schema_defines_required_arguments_and_enums(project, tmp_path, schema):
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    good = [
        (f"{city} in celsius", format_call("weather", city=city, unit="celsius")) for city in ("oslo", "lima", "rome")
    ]
    bad = [("oslo in rankine", format_call("weather", city="oslo", unit="rankine")), ("hot?", format_call("weather"))]
    result = project.init(good + bad, schema=tmp_path / "schema.json")
    assert [problem.line for problem in result.train.problems] == [4, 5]
    unseen = format_call("weather", city="bern", unit="kelvin", days=2)
    assert project.written("bern for 2 days", unseen) == unseen
    assert treewright.prepare(result.config).rejected == 2  # data errors, which --update would not fix


def test_init_reports_corpus_statistics(project, run):
    project.save([("a b", "f(a)"), ("A  b", "f( a )"), ("a b", "g(a)"), ("c", "f(c"), ("d e f", "f(d)"), ("", "f(x)")])
    report = json.loads(run("init", project.file, "--output", project.output, "--json")[1])
    assert (report["config"], report["kept"], report["rejected"]) == (str(project.output / "config.yaml"), 4, 2)
    assert report["train"]["duplicates"] == 1
    assert report["train"]["conflicts"] == [{"text": "a b", "lines": [1, 3]}]
    assert report["train"]["words"] == {"shortest": 2, "median": 2, "longest": 3}
    assert report["train"]["producible"] == 4 / 6
    assert "pairs.jsonl:4: expected `,` or `)`" in run("init", project.file, "--output", project.output)[1]


@pytest.mark.parametrize(
    ("pairs", "options", "cause"),
    [
        ([], {}, "holds no pairs"),
        ([("a", "f(a")] * 3, {}, "cannot tell the notation"),
        ([("a", "f(a)")], {"notation": "json"}, "pairs.jsonl:1: not valid JSON"),
        ([("a", "f(a)")], {"notation": "lisp"}, "unknown notation"),
        ([("a", "f(a)")], {"update": True}, "nothing to update"),
        ([("a", "f(a)")], {"dev": "missing.csv"}, "missing.csv"),
        ([("a", "f(a)")], {"schema": "missing.json"}, "missing.json"),
    ],
)
def test_init_writes_nothing_on_failure(project, pairs, options, cause):
    with pytest.raises(TreewrightError, match=cause):
        project.init(pairs, **options)
    assert not project.output.exists()


def test_train_reports_new_intent_and_update_keeps_edits(project, tmp_path):
    old = [(f"rain in c{n}", f"[IN:WEATHER [SL:CITY c{n} ] ]") for n in range(100)]
    result = project.init(old)
    result.grammar.write_text(result.grammar.read_text().replace("text? CITY)", "text CITY)  -- always named"))
    result.config.write_text(result.config.read_text().replace(" dropout: 0.4", " dropout: 0.45  # mine"))
    edited = result.config.read_text()
    new = [*old, ("play abba", "[IN:PLAY [SL:ARTIST abba ] ]")]
    project.save(new)
    with pytest.raises(TreewrightError, match=r"(?s)'PLAY'.*pairs.jsonl:101.*--update"):
        treewright.train(result.config)
    with pytest.raises(TreewrightError, match="may hold your edits"):
        project.init(new)

    assert project.init(new, update=True).added == ["'PLAY'"]
    assert "WEATHER(lower_text CITY)  -- always named" in result.grammar.read_text()
    assert result.config.read_text() == edited
    assert treewright.prepare(result.config).kept == 101

    project.file = tmp_path / "april.jsonl"
    assert project.init(new[-1:], update=True).unused == ["WEATHER"]
    assert result.config.read_text() == edited.replace("pairs.jsonl", "april.jsonl")


def test_init_counts_unknown_dev_intent_as_wrong(project, tmp_path):
    (tmp_path / "dev.tsv").write_text("go to x\tgo(x)\nstay in y\tstay(y)\n")
    result = project.init([("go to a", "go(a)"), ("go to b", "go(b)")], dev=tmp_path / "dev.tsv")
    assert result.dev.producible == 0.5
    assert treewright.load_config(result.config).corpus.holdout == 0
    assert treewright.prepare(result.config).rejected == 1


def test_grammar_annotation_error_reports_line(project):
    result = project.init([("a", "f(a)")])
    result.grammar.write_text('program = f(span x)\n  | g  -- spelt: cal "g"\n')
    with pytest.raises(GrammarError, match="line 2"):
        project.written("a", "f(a)")


def test_init_config_supports_graph2tree_and_sets_minimum_step_count(tmp_path):
    result = treewright.init(EXAMPLES / "pairs" / "calls.csv", tmp_path)
    config = treewright.load_config(result.config, ["model.encoder=graph", "model.decoder=tree"])
    assert config.recipe.examples.graph and config.sweep.space and config.corpus.holdout
    assert config.train.epochs * result.kept / config.train.batch_size >= 1500


@pytest.mark.parametrize(("word", "encoder", "count"), [("books", "all-MiniLM", 40), ("книги", "multilingual", 2400)])
def test_accurate_recipe_selects_encoder_by_script(project, word, encoder, count):
    pairs = [(f"{word} by a{number}", f"( lambda $0 e ( by $0 a{number} ) )") for number in range(count)]
    fast = treewright.load_config(project.init(pairs).config)
    accurate = treewright.load_config(project.init(pairs, recipe="accurate", force=True).config)
    assert (fast.model.pretrained, fast.model.reconstructor, fast.train.recombine) == (None, False, 0)
    assert encoder in accurate.model.pretrained
    assert 2 <= accurate.train.pretrained_epochs < accurate.train.epochs / 4
    assert accurate.train.epochs == fast.train.epochs
    assert (accurate.train.recombine > 0, accurate.model.reconstructor) == (count == 40, count != 40)
    with pytest.raises(TreewrightError, match="--update keeps the recipe"):
        project.init(pairs, recipe="fast", update=True)
    with pytest.raises(TreewrightError, match="choose fast or accurate"):
        project.init(pairs, recipe="best", force=True)


QUICK = ["train.epochs=6", "train.batch_size=16", "train.learning_rate=0.015", "train.evaluate_every=6"]
QUICK += [f"model.{part}_size=48" for part in ("word", "encoder", "action", "decoder")]
QUICK += ["model.dropout=0.1", "model.encoder_dropout=0.1"]


@pytest.mark.parametrize(
    ("file", "decoder", "text", "target"),
    [
        ("tools.jsonl", "asdl", "set a timer for 77 minutes", format_call("set_timer", minutes=77)),
        ("intents.tsv", "asdl", "how cold is it in Accra?", "[IN:GET_WEATHER how cold is it in [SL:CITY Accra ] ? ]"),
        ("sexp.tsv", "asdl", "delete all mail about Pensions", '(delete (subject "pensions"))'),
        ("calls.csv", "tree", "count the mail from Ingrid", "count(sender('Ingrid'))"),
    ],
)
def test_init_and_train_predict_unseen_value(tmp_path, client, file, decoder, text, target):
    config = treewright.init(EXAMPLES / "pairs" / file, tmp_path).config
    trained = treewright.train(
        config, [*QUICK, f"model.decoder={decoder}", *(["train.epochs=12"] * (decoder == "tree"))]
    )
    (tmp_path / "grammar.asdl").unlink()
    assert treewright.load(trained.model).parse([text])[0].output == target
    assert client.get_run(trained.run_id).data.params["model.decoder"] == decoder  # though an option is named `$`


def test_example_language_plugin_trains_and_predicts():
    model = treewright.train(EXAMPLES / "language" / "config.yaml", [*QUICK, "train.epochs=20"]).model
    assert treewright.load(model, plugins=True).parse(["take 901 from 777"])[0].output == "777 901 -"


def test_load_language_resolves_entry_point(tmp_path, monkeypatch):
    (info := tmp_path / "sums-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: sums\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[treewright.languages]\nsums = arithmetic:Arithmetic\nodd = json:loads\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES / "language")

    def load_named_language(name):
        return load_language(
            treewright.load_config(EXAMPLES / "language" / "config.yaml", [f"language.name={name}"]).language
        )

    assert load_named_language("sums").write(load_named_language("sums").read("1  2 +")) == "1 2 +"
    with pytest.raises(TreewrightError, match="does not extend"):
        load_named_language("odd")
    with pytest.raises(TreewrightError, match="odd, sums"):
        load_named_language("sum")
