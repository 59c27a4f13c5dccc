"""Decoding speed through the Python API on the test sentences, batched and one at a time. Nothing is scored."""

import statistics
from collections.abc import Callable
from functools import partial

import treewright
from benchmarks.case import BenchmarkCase
from benchmarks.inputs import read_shuffled_pairs
from benchmarks.processes import measure_median_seconds, print_row, time_call
from benchmarks.products import profile_matmuls
from treewright.models.config import Recipe
from treewright.models.parser import Parser
from treewright.preprocessing.config import SplitName
from treewright.preprocessing.example_builder import SentenceReader
from treewright.preprocessing.sentences import Sentence

ParseFunction = Callable[[list[Sentence], int], object]


def measure(case: BenchmarkCase) -> None:
    parser = treewright.load(case.model, device=case.device)
    recipe = parser.card.recipe
    sentences = _load_sentences(recipe, "test", 2000)
    distinct = list({(sentence.text, id(sentence.table)): sentence for sentence in sentences}.values())

    warmup_sentences = _load_sentences(recipe, "train", 300)

    def measure_latency_ms(parse: ParseFunction) -> float:
        return 1e3 * statistics.median(time_call(partial(parse, [sentence], 1)) for sentence in distinct[:150])

    def report_timings(source: str, parse: ParseFunction) -> None:
        def measure_throughput(batch: list[Sentence], k: int = 1) -> str:
            return f"{len(batch) / measure_median_seconds(partial(parse, batch, k), case.seconds / 5):,.0f}"

        parser.network.eval()  # clears all recordings
        parse(sentences[:20], 1)
        measurements = [
            f"the file {measure_throughput(sentences)} sentences/s",
            f"without its repeats {measure_throughput(distinct)}/s",
        ]
        if (width := parser.beam.width) > 1:
            measurements.append(f"{measure_throughput(distinct[:256], width)}/s for the {width} best")
        measurements.append(f"one sentence {measure_latency_ms(parse):.1f} ms just after loading")
        parser.network.eval()  # so that no timed sentence replays a shape that it recorded itself
        for sentence in warmup_sentences:
            parse([sentence], 1)
        measurements.append(f"{measure_latency_ms(parse):.1f} ms after {len(warmup_sentences)} others")
        print_row(f"decode `{case.preset}`, from {source}", "; ".join(measurements))

    parse_function: ParseFunction = partial(_parse_texts, parser)
    report_timings("text", parse_function)
    if recipe.examples.graph:
        parse_function = parser.parse_sentences  # excludes stanza's time
        report_timings("ready graphs", parse_function)
    if case.profile:
        print_row("its profile, a file", profile_matmuls(partial(parse_function, distinct[:256], 1)), "")

        def parse_individually() -> object:
            return [parse_function([sentence], 1) for sentence in distinct[:40]]

        parse_individually(), parse_individually()  # record all shapes first, so that the profiled runs are identical
        print_row("one sentence", profile_matmuls(parse_individually), "")


def _load_sentences(recipe: Recipe, split: SplitName, max_count: int) -> list[Sentence]:
    pairs = read_shuffled_pairs(recipe.corpus, split)[:max_count]
    results = SentenceReader(recipe.examples).read([pair.text for pair in pairs], [pair.table for pair in pairs])
    return [sentence for sentence in results if isinstance(sentence, Sentence)]


def _parse_texts(parser: Parser, sentences: list[Sentence], k: int) -> object:
    return parser.parse([sentence.text for sentence in sentences], [sentence.table for sentence in sentences], k)
