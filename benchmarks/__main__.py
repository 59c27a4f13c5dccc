"""Run the benchmarks and print a Markdown table."""

import json
import multiprocessing
import os
import platform
from dataclasses import replace
from typing import Annotated

import typer

from benchmarks.case import BenchmarkCase, measure_part
from benchmarks.processes import print_row, run_command

TRANX_PRESETS = ("geo/tranx", "atis/tranx", "django/tranx")
# Each part is a module with a `measure` function. The values are its default presets.
DEFAULT_PRESETS = {
    "training": (*TRANX_PRESETS, "geo/graph2tree"),
    "decoding": (*TRANX_PRESETS, "geo/graph2tree"),
    "recipe": ("geo/tranx",),
    "t5": ("geo/tranx",),
    "finetune": ("geo/tranx", "atis/tranx"),
    "workers": ("django/tranx",),
    "sweep": ("geo/hops-and-cuts",),
    "prepare": TRANX_PRESETS,
    "syntax": ("geo/graph2tree", "atis/graph2tree"),
    "scaling": ("geo/tranx",),
    "commands": ("geo/tranx",),
    "files": ("geo/tranx",),
    "serving": ("geo/tranx",),
}
PARTS_REQUIRING_MODEL = ("decoding", "commands", "files", "serving")


def main(
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(DEFAULT_PRESETS)}; all but finetune by default.")
    ] = None,
    preset: Annotated[list[str] | None, typer.Option(help="In place of each part's own. Repeatable.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="PRESET=FOLDER, to spare training it. Repeatable.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", help="A change to the config, such as train.epochs=5. Repeatable.")
    ] = None,
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    seconds: Annotated[
        float | None, typer.Option(min=0.1, help="Roughly how long each preset's loops run: 15, and 3600 in finetune.")
    ] = None,
    rows: Annotated[int, typer.Option(min=1, help="The smaller input of scaling and files.")] = 2000,
    profile: Annotated[bool, typer.Option(help="Find the share of matrix products in training and decoding.")] = True,
) -> None:
    if unknown := set(parts or ()) - set(DEFAULT_PRESETS):
        raise typer.BadParameter(f"unknown part {unknown.pop()}; choose from {', '.join(DEFAULT_PRESETS)}")
    if invalid_arguments := [argument for argument in model or () if "=" not in argument]:
        raise typer.BadParameter(f"write --model PRESET={invalid_arguments[0]}")
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["KINETO_LOG_LEVEL"] = "6"  # otherwise the profiler logs each start and stop
    models = dict(argument.split("=", 1) for argument in model or ())
    print(f"{platform.platform()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, device {device}\n")
    print("| case | figures | peak MB |\n| --- | --- | ---: |", flush=True)
    for part in parts or [part_name for part_name in DEFAULT_PRESETS if part_name != "finetune"]:
        for name in preset or DEFAULT_PRESETS[part]:
            budget_seconds = seconds or (3600 if part == "finetune" else 15)
            case = BenchmarkCase(
                name, tuple(overrides or ()), "", device, budget_seconds, rows, profile and device == "cpu"
            )
            if part in PARTS_REQUIRING_MODEL:
                case = replace(case, model=models.get(name) or models.setdefault(name, _train_model(case)))
            # Use a new process, so that each case starts cold and has its own peak memory.
            process = multiprocessing.get_context("spawn").Process(target=measure_part, args=(part, case))
            process.start()
            process.join()
            if process.exitcode:
                raise typer.Exit(1)


def _train_model(case: BenchmarkCase) -> str:
    """Train the full preset and return the model directory. Decoding speed depends on the model's confidence."""
    result = run_command("train", *case.config(), "--json")
    print_row(f"`train` {case.name}, for the parts that decode", f"{result.seconds:.0f} s", result.megabytes)
    return str(json.loads(result.output)["model"])


typer.run(main)
