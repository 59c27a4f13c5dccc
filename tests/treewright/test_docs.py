"""Runs the commands of the README and the tutorial, and checks the output that they show."""

import os
import re
import shlex
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
import typer

import treewright
from treewright.cli import build_app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def follow(tmp_path_factory):
    """Run a block's commands in a temporary directory. Outputs are cached by command across pages."""
    directory, outputs = tmp_path_factory.mktemp("clone"), {}
    (directory / "examples").symlink_to(ROOT / "examples")
    process_options = {"cwd": directory, "env": os.environ | {"TREEWRIGHT_HOME": str(directory / "home")}, "text": True}

    def run(*arguments):
        process = subprocess.run([sys.executable, *arguments], capture_output=True, check=False, **process_options)
        assert process.returncode == 0, process.stderr
        return process.stdout

    def serve(arguments):
        log = directory / "server.log"
        with log.open("w") as stream:
            server = subprocess.Popen(
                [sys.executable, *arguments, "--port", "0"], stdout=stream, stderr=stream, **process_options
            )
        try:
            deadline = time.monotonic() + 120
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address[0], timeout=60) as page:
                return page.read().decode()
        finally:
            server.terminate()
            server.wait()

    def follow_block(block):
        for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *expected_lines = example.splitlines()
            arguments = ["-m", *shlex.split(command)]
            if command not in outputs:
                outputs[command] = serve(arguments) if arguments[2] == "serve" else run(*arguments)
            assert set(expected_lines) <= set(outputs[command].splitlines()), outputs[command]

    follow_block.python = lambda code: run("-c", code)
    return follow_block


def test_tutorial_and_readme_commands_match_documented_output(follow):
    for block in [*extract_code_blocks("docs/tutorial.md", "console"), extract_code_blocks("README.md", "console")[1]]:
        follow(block)
    (code,) = extract_code_blocks("docs/tutorial.md", "python")
    assert '"room": "shed", "on": false' in follow.python(code).splitlines()[0]


def test_readme_geo_example_matches_documented_output(follow, data_dir):
    first, _ = extract_code_blocks("README.md", "console")
    follow(first)


def test_makefile_demo_commands_have_valid_arguments():
    """Running them would start Ray twice more; test_ray.py runs what they do, on the same corpus."""
    commands, registered = typer.main.get_command(build_app()).commands, set()
    lines = re.findall(r"^\t\$\(BIN\)/treewright (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for name, *arguments in map(shlex.split, lines):
        parameters = commands[name].make_context(name, arguments).params
        if "config" in parameters:
            assert treewright.load_config(parameters["config"], parameters["overrides"] or []).corpus.name == "demo"
            registered.add(f"models:/{parameters.get('register')}@champion")
        else:
            assert parameters["model"] in registered
    assert {"prepare", "train", "sweep", "evaluate", "predict"} <= {line.split()[0] for line in lines}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_doc_links_resolve(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], path
