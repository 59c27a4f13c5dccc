import re
import shutil
import sys
from pathlib import Path

import pytest

from treewright.plugins.loader import Plugin, PluginError
from treewright.preprocessing.config import LanguageConfig
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.trees import ProgramError

MANUAL = Path(__file__).parents[2] / "docs" / "languages.md"


@pytest.fixture
def plugin(tmp_path):
    """Write the example plugin from docs/languages.md."""
    section = MANUAL.read_text(encoding="utf-8").partition("## Your own language")[2]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
    (tmp_path / "lights.asdl").write_text(blocks["asdl"])
    (tmp_path / "lights.py").write_text(blocks["python"])
    return tmp_path / "lights.py"


def test_load_language_loads_single_file_plugin(plugin):
    language = load_language(LanguageConfig(name=f"{plugin}:Lights"))
    assert language.write(language.read_checked("on  hall porch")) == "on hall porch"
    assert language.canonical(language.read("on a b")) == language.canonical(language.read("on b a"))
    with pytest.raises(ProgramError):
        language.read_checked("dim hall")


def test_plugin_reloads_only_after_edit(plugin):
    config = LanguageConfig(name=f"{plugin}:Lights")
    first = type(load_language(config))
    assert type(load_language(config)) is first
    plugin.write_text(plugin.read_text() + "# edited\n")
    assert type(load_language(config)) is not first


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lisp", {}, "unknown name 'lisp'; use one of lambda"),
        ("missing.py:A", {}, "cannot read the plug-in"),
        ("{}:Path", {}, "has no class 'Path' that extends"),
        ("lambda", {"brackets": True}, "language.options.brackets.*outer_brackets"),
        ("prolog", {"variables": "("}, "language.options.variables.*not a regular expression"),
    ],
)
def test_load_language_rejects_invalid_name_or_option(plugin, name, options, message):
    with pytest.raises(PluginError, match=message):
        load_language(LanguageConfig(name=name.format(plugin), options=options))


PROJECT = {
    "project/mine.py": """
import sys
from pathlib import Path
import yaml
from treewright.preprocessing.languages.lambda_calculus import LambdaCalculus
sys.path.append(str(Path(__file__).parents[1] / "library"))
import tw_far

class Mine(LambdaCalculus):
    def parts(self):
        from tw_near import deep
        return deep.VALUE, tw_far.VALUE, (Path(__file__).parent / "data" / "words.txt").read_text()
""",
    "project/tw_near/__init__.py": "",
    "project/tw_near/deep.py": "from tw_deeper import VALUE",
    "project/tw_deeper.py": "VALUE = 'old'",
    "project/data/words.txt": "old",
    "project/unrelated.py": "",
    "library/tw_far.py": "VALUE = 'old'",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in PROJECT.items():
        (tmp_path / "disk" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "disk" / name).write_text(text)
    return f"{tmp_path}/disk/project/mine.py:Mine"


@pytest.mark.parametrize("edited", ["project/tw_deeper.py", "library/tw_far.py", "project/data/words.txt"])
def test_plugin_modules_and_data_are_hashed_and_sent(project, tmp_path, edited):
    old = Plugin.from_name(project, "language.name")
    assert old.files.keys() == {name.partition("/")[2] for name in PROJECT} - {"unrelated.py"}
    assert old.unpack("language.name") == project
    (tmp_path / "disk" / edited).write_text(PROJECT[edited].replace("old", "newer"))
    new = Plugin.from_name(project, "language.name")
    assert new.digest != old.digest

    shutil.rmtree(tmp_path / "disk")
    for plugin, changes in ((old, 0), (new, 1), (old, 0)):  # one worker, and three jobs
        assert load_language(LanguageConfig(name=plugin.unpack("language.name"))).parts().count("newer") == changes


def test_installed_plugin_is_hashed_and_must_match_on_worker(tmp_path, monkeypatch):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[treewright.languages]\nmine = tw_installed:Mine\n")
    (tmp_path / "tw_installed.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    plugin = Plugin.from_name("mine", "language.name")
    assert (plugin.unpack("language.name"), Plugin.from_name("lambda", "language.name")) == ("mine", None)
    (tmp_path / "tw_installed.py").write_text("# edited")
    assert Plugin.from_name("mine", "language.name").digest != plugin.digest
    with pytest.raises(PluginError, match="install the same on all"):
        plugin.unpack("language.name")
