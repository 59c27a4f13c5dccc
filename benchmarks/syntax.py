"""`prepare` with syntax, compared with a script that only runs stanza on the same distinct sentences."""

import json
import sys

from benchmarks.case import BenchmarkCase, use_temporary_home
from benchmarks.inputs import load_case_config, read_shuffled_pairs
from benchmarks.prepare import list_splits, run_prepare_command, time_warm_prepare
from benchmarks.processes import print_row, run_command
from treewright.pipeline.shard_spec import ShardSpec
from treewright.preprocessing.lexicon.pair_tokenizer import PairTokenizer
from treewright.preprocessing.syntax.stanza_models import PROCESSORS, fetch_models, get_models_directory

STANZA_ONLY_SCRIPT = """
import json, pathlib, sys, time, stanza
options, sentences = json.loads(pathlib.Path(sys.argv[1]).read_bytes())
pipeline = stanza.Pipeline(
    **options, tokenize_pretokenized=True, download_method=None, use_gpu=False, logging_level="ERROR"
)
pipeline(sentences[:5])
started = time.perf_counter()
pipeline(sentences)
print(time.perf_counter() - started)
"""


def measure(case: BenchmarkCase) -> None:
    config = load_case_config(case)
    examples = config.recipe.examples
    if not (layers := ShardSpec.from_config(examples).layers):
        sys.exit(f"{case.preset} reads no syntax; name a preset such as geo/graph2tree")
    fetch_models(examples.syntax.language, layers)
    processors = dict.fromkeys(["tokenize", *(name for layer in layers for name in PROCESSORS[layer])])
    options = {"lang": examples.syntax.language, "dir": str(get_models_directory()), "processors": ",".join(processors)}
    splitter = PairTokenizer(examples.text)
    pairs = [pair for split in list_splits(config) for pair in read_shuffled_pairs(config.corpus, split)]
    sentences = list(dict.fromkeys(splitter.split(pair).words for pair in pairs))
    with use_temporary_home() as home_directory:
        (home_directory / "sentences.json").write_text(json.dumps([options, sentences]))
        stanza_result = run_command(
            "-c", STANZA_ONLY_SCRIPT, home_directory / "sentences.json", program=[sys.executable]
        )
    prepare_result, seconds, stanza_seconds = (
        run_prepare_command(case),
        time_warm_prepare(config, 0),
        float(stanza_result.output),
    )
    print_row(
        f"`prepare` {case.name} against stanza alone, {len(sentences):,} distinct sentences",
        f"once started {seconds:.1f} s against {stanza_seconds:.1f} ({seconds / stanza_seconds - 1:+.0%}); "
        f"whole commands {prepare_result.seconds:.1f} s against {stanza_result.seconds:.1f} "
        f"({prepare_result.seconds / stanza_result.seconds - 1:+.0%})",
        f"{prepare_result.megabytes} / {stanza_result.megabytes}",
    )
