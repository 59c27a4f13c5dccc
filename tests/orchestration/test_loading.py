import json
import subprocess
import sys
from pathlib import Path

import pytest

from treewright.config.keys import flatten_config, get_config_fields, unflatten_config
from treewright.config.loader import ConfigError, list_presets, load_config
from treewright.config.reference import GENERATED_SECTION_MARKER, regenerate_key_tables
from treewright.config.schema import Range

BASE = "language:\n  name: lambda\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="run.yaml"):
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    return write


@pytest.mark.parametrize("preset", list_presets())
def test_load_config_accepts_every_preset(preset):
    config = load_config(preset)
    assert config.tracking.run_name == preset
    assert (config.recipe.examples.graph is None) == (config.model.encoder == "lstm")


def test_configuration_docs_list_every_key():
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")
    assert page == regenerate_key_tables(page), GENERATED_SECTION_MARKER
    assert [key for key, field in get_config_fields().items() if not field.description] == []


def test_load_config_coerces_value_to_key_type(write):
    file = write(
        BASE + "syntax: {language: no}\ntrain: {learning_rate: 1e-3}\nmodel: {copying: no}\n"
        "tracking: {run_name: 007, tags: {team.version: 1.10}}\n"
    )
    config = load_config(
        file,
        ["model.options.rate=1e-3", "model.options.code=007", "model.options.size='3'", "tracking.experiment=a: #1"],
    )
    assert (config.syntax.language, config.train.learning_rate, config.model.copying) == ("no", 0.001, False)
    assert (config.tracking.run_name, config.tracking.tags) == ("007", {"team.version": "1.10"})
    assert config.model.options == {"rate": 0.001, "code": "007", "size": "3"}
    assert config.tracking.experiment == "a: #1"


def test_extends_merges_and_resolves_paths_per_file(write, tmp_path, monkeypatch):
    write(BASE + "corpus: {train: a.tsv}\nmodel: {hops: 4, encoder: 'mine.py:E', options: {a: 1, b: 2}}", "base/b.yaml")
    file = write("extends: base/b.yaml\ncorpus: {dev: b.tsv}\nmodel.dropout: 0.1\nmodel: {options: {b: 3}}")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    config = load_config(file, ["corpus.test=c.tsv", "prepare.shards=s3://bucket/shards"])
    assert config.corpus.train == str(tmp_path / "base/a.tsv")
    assert config.corpus.dev == str(tmp_path / "b.tsv")
    assert config.corpus.test == str(tmp_path / "elsewhere/c.tsv")
    assert config.prepare.shards == "s3://bucket/shards"
    assert config.model.encoder == f"{tmp_path}/base/mine.py:E"
    assert (config.model.hops, config.model.dropout, config.model.options) == (4, 0.1, {"a": 1, "b": 3})
    assert load_config(config) == config


def test_sweep_space_flattens_to_dotted_keys(write):
    file = write(
        BASE + "sweep:\n  space:\n    model.hops: [2, 3]\n    graph: {cut: [0, 1]}\n    syntax.language: [en, no]\n"
        "    train.learning_rate: {low: 1e-4, high: 1e-2, log: true}\n"
    )
    config = load_config(file, ["sweep.space.model.hops=null", "sweep.space.model.options.depth=[1,2]"])
    assert config.sweep.space == {
        "graph.cut": [0, 1],
        "syntax.language": ["en", "no"],
        "train.learning_rate": Range(low=1e-4, high=1e-2, log=True),
        "model.options.depth": [1, 2],
    }
    assert load_config(config) == config
    assert load_config(file, ["sweep.space=null", "sweep.space={seed: [1]}"]).sweep.space == {"seed": [1]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_config_accepts_bom_and_crlf(write, encoding):
    text = BASE + "tracking:\n  experiment: größe\n"
    assert load_config(write(text.replace("\n", "\r\n").encode(encoding))) == load_config(write(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "train:\n  epohcs: 3", r"run.yaml:4: unknown key 'train.epohcs'.* 'train.epochs'"),
        (BASE + "hops: 3", r"run.yaml:3: unknown key 'hops'.* 'model.hops'"),
        (BASE + "sweep:\n  space:\n    model.hop: [1]", r"run.yaml:5: unknown key 'model.hop'.* 'model.hops'"),
        (BASE + "sweep:\n  space:\n    model.hops: 3", r"run.yaml:5: sweep.space.model.hops: .*list"),
        (BASE + "train:\n  epochs: 0", r"run.yaml:4: train.epochs: .*greater than 0, not 0"),
        (BASE + "train:\n  epochs: true", r"run.yaml:4: train.epochs: .*integer"),
        (BASE + "model:\n  members: two", r"run.yaml:4: model.members: .*integer"),
        (BASE + "train:\n  epochs:", r"run.yaml:4: train.epochs: .*integer"),
        (BASE + "train: {seed: 1}\ntrain: {epochs: 1}", r"run.yaml:4: 'train' is set twice"),
        (BASE + "train: {epochs: 1}\ntrain.epochs: 2", r"run.yaml:4: 'train.epochs' is also set at .*run.yaml:3"),
        (BASE + "train: 3", r"run.yaml:3: 'train' is a section"),
        (BASE + "train:\n\tepochs: 3", r"run.yaml:4: not valid YAML"),
        (BASE + "seed: !!python/object/apply:os.getpid []", r"run.yaml:3: seed: .*integer"),
        ("seed: 1", r"set 'language.name'"),
        ("", r"run.yaml:1: a config is"),
        ("extends: run.yaml", r"run.yaml:1: .* extending itself"),
        ("extends: geo/none", r"run.yaml:1: 'geo/none' is neither .*geo/hops-and-cuts"),
        ("a: &a [*a, *a]", r"check its aliases"),
        (b"seed: \xff\x00", r"save it as UTF-8"),
    ],
)
def test_load_config_reports_line_of_invalid_file(write, text, message):
    with pytest.raises(ConfigError, match=message):
        load_config(write(text))


@pytest.mark.parametrize(
    ("override", "message"),
    [("train.epochs", "key=value"), ("trian.epochs=1", "'train.epochs'"), ("sweep.space.seed=[1", "not valid YAML")],
)
def test_load_config_rejects_invalid_override(write, override, message):
    with pytest.raises(ConfigError, match=message):
        load_config(write(BASE), [override])


def test_load_config_imports_no_heavy_modules(write):
    script = "import sys; from treewright.config.loader import *; load_config(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, write(BASE)], text=True).split()
    assert "yaml" in modules
    assert not {"torch", "ray", "mlflow", "apache_beam", "pyarrow", "numpy"} & set(modules)


@pytest.mark.parametrize("name", ["..", ".", "a.b", ".a", "a.", '"', '"a"', '".', "\\.", "", "$.x[0]"])
def test_load_config_keeps_free_form_keys_whole(write, name):
    options = {name: 1, "spacing": {name: " ", "a": ""}}
    file = write(json.dumps({"language": {"name": "lambda", "options": options}, "model.options": options}))
    config = load_config(file, ["language.options.outer_brackets=false"])
    assert config.language.options == options | {"outer_brackets": False}
    assert config.model.options == load_config(file, {"graph.options": options}).graph.options == options
    assert load_config(config) == config
    assert (
        unflatten_config(flatten_config(config.recipe.model_dump()))["examples"]["language"]["options"]
        == config.language.options
    )


def test_load_config_accepts_quoted_keys_in_overrides_and_spaces(write):
    file = write(BASE + "model: {options: {a.b: 1, c.d: 2}}\nsweep: {space: {model.options: {e.f: [3]}}}")
    config = load_config(file, ['model.options."a.b"=5', 'model.options."c.d"=null'])
    setting = {key: values[0] for key, values in config.sweep.space.items()}
    assert load_config(config, setting).model.options == {"a.b": 5, "e.f": 3}
