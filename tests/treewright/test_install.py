"""An installed package is complete and works outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE_DIRECTORIES = ("preprocessing", "models", "pipeline", "orchestration")
# Offline, with the dependencies of the running environment.
PIP_OPTIONS = ("--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")


def run_command(*command, **options):
    process = subprocess.run(command, check=False, capture_output=True, text=True, timeout=300, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def install(requirement, site):
    run_command(sys.executable, "-m", "pip", "install", *PIP_OPTIONS, "--no-compile", "--target", site, requirement)
    return site


def list_package_files(package):
    """Return every file's relative path, following the symlinks to the source directories."""
    return {
        (Path(directory) / name).relative_to(package)
        for directory, _, names in os.walk(package, followlinks=True)
        for name in names
        if not name.endswith(".pyc")
    }


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy to build in, since a build leaves files behind."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("treewright", *PACKAGE_DIRECTORIES):
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def site(source, tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    run_command(sys.executable, "-m", "pip", "wheel", *PIP_OPTIONS, "--wheel-dir", wheels, source)
    (wheel,) = wheels.iterdir()
    return install(wheel, tmp_path_factory.mktemp("site"))


def test_wheel_contains_every_file_in_one_package(source, site):
    assert list_package_files(site / "treewright") == list_package_files(source / "treewright")
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "treewright"}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_url_installs_same_files(source, tmp_path):
    # Inside a git hook, these variables would point git at the developer's own repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env["GIT_CONFIG_GLOBAL"] = os.devnull
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run_command(*git, "init", cwd=source, env=env)
    run_command(*git, "add", "pyproject.toml", "README.md", "treewright", *PACKAGE_DIRECTORIES, cwd=source, env=env)
    run_command(*git, "commit", "--message", "Test", cwd=source, env=env)
    assert list_package_files(install(f"git+{source.as_uri()}", tmp_path) / "treewright") == list_package_files(
        source / "treewright"
    )


def test_installed_package_trains_and_predicts(site, tmp_path):
    process_options = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": str(site), "TREEWRIGHT_HOME": str(tmp_path / "home")},
    }
    imported = run_command(
        sys.executable, "-c", "import treewright.models as models; print(models.__file__)", **process_options
    )
    assert Path(imported.strip()).is_relative_to(site)

    treewright = site / "bin" / "treewright"
    model = json.loads(run_command(treewright, "train", "demo/tranx", "train.epochs=8", "--json", **process_options))[
        "model"
    ]
    answer = json.loads(
        run_command(treewright, "predict", model, "list the books by austen", "--json", **process_options)
    )
    assert answer["text"] == "list the books by austen"
    assert answer["output"].startswith("( lambda $0 e ")
