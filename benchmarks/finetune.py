"""Baseline accuracy: t5-small, fine-tuned for `--seconds` of single-core CPU time, and scored on the test split.

It reads the same sentences as the preset, has its closing brackets balanced as the sequence decoder does, and is scored
with the same metric. The final weights are used.
"""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
import transformers

from benchmarks import t5
from benchmarks.case import BenchmarkCase
from benchmarks.inputs import load_case_config, read_shuffled_pairs
from benchmarks.processes import print_row, time_call
from treewright.models.config import TrainConfig
from treewright.models.tensors.runtime import apply_training_settings
from treewright.models.training.trainer import compute_learning_rate
from treewright.preprocessing.languages.base import Language, load_language
from treewright.preprocessing.sentences import Pair, Sentence
from treewright.preprocessing.transitions.sequence import balance_brackets
from treewright.utils.errors import ExampleError

SCHEDULE = TrainConfig(learning_rate=1e-3)
TIMED_SENTENCE_COUNT = 30  # for the latency measurement


def measure(case: BenchmarkCase) -> None:
    config, tokenizer = load_case_config(case), t5.load_tokenizer()
    train, test = (read_shuffled_pairs(config.corpus, split) for split in ("train", "test"))
    for pair, encoded_pair in zip(train + test, t5.encode_pairs(tokenizer, train + test), strict=True):
        if t5.decode_tokens(tokenizer, encoded_pair.target).split() != pair.target.split():
            sys.exit(f"t5's tokeniser cannot give back this program: {pair.target}")
    torch.manual_seed(config.seed)
    model = transformers.T5ForConditionalGeneration.from_pretrained(t5.MODEL).train()
    with apply_training_settings(1):
        pair_count = _fine_tune(
            model, _generate_batches(t5.encode_pairs(tokenizer, train), random.Random(config.seed)), case.seconds
        )
    print_row(
        f"t5-small, fine-tuned on {case.name}",
        f"{model.num_parameters() / 1e6:.1f} M parameters; {pair_count / len(train):.1f} epochs in "
        f"{case.seconds:.0f} s",
    )
    language = load_language(config.language)
    with tempfile.TemporaryDirectory() as model_directory:
        model.save_pretrained(model_directory)
        tokenizer.save_pretrained(model_directory)
        for compute_type in ("float32", "int8"):
            measurements = _evaluate_translator(
                t5.load_translator(model_directory, compute_type), tokenizer, language, test, config.beam.width
            )
            print_row(f"the same, CTranslate2 {compute_type}, beam {config.beam.width}", measurements, "")


def _generate_batches(pairs: list[t5.EncodedPair], rng: random.Random) -> Iterator[Sequence[t5.EncodedPair]]:
    """Yield shuffled batches indefinitely, bucketed by target length to reduce padding."""
    while True:
        by_length = sorted(pairs, key=lambda pair: len(pair.target) * rng.uniform(0.85, 1.15))
        batches = t5.split_into_batches(by_length, t5.TRAINING_BATCH_SIZE)
        rng.shuffle(batches)
        yield from batches


def _fine_tune(model: Any, batches: Iterator[Sequence[t5.EncodedPair]], seconds: float) -> int:
    """Train for `seconds` of CPU time, which other processes do not affect. Return the number of pairs processed."""
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0, fused=True)
    start_time, pair_count = time.process_time(), 0
    while (progress := (time.process_time() - start_time) / seconds) < 1:
        batch = next(batches)
        optimizer.param_groups[0]["lr"] = compute_learning_rate(SCHEDULE, progress)
        torch.autograd.backward(t5.compute_loss(model, batch))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        pair_count += len(batch)
    return pair_count


def _evaluate_translator(translator: Any, tokenizer: Any, language: Language, test: list[Pair], beam_width: int) -> str:
    encoded_pairs = t5.encode_pairs(tokenizer, test)
    sources = [tokenizer.convert_ids_to_tokens(pair.source) for pair in encoded_pairs]
    max_length = 2 * max(len(pair.target) for pair in encoded_pairs)
    translate = partial(translator.translate_batch, beam_size=beam_width, max_decoding_length=max_length)
    results = translate(sources, max_batch_size=t5.DECODING_BATCH_SIZE)
    outputs = [t5.decode_tokens(tokenizer, tokenizer.convert_tokens_to_ids(result.hypotheses[0])) for result in results]
    balanced_outputs = [" ".join(balance_brackets(output.split())) for output in outputs]
    latency_seconds = statistics.median(
        time_call(partial(translate, [source])) for source in sources[:TIMED_SENTENCE_COUNT]
    )
    return (
        f"of {len(test)}, as written: {_format_accuracy(language, test, outputs)}; mended: "
        f"{_format_accuracy(language, test, balanced_outputs)}; "
        f"one sentence {latency_seconds * 1e3:.0f} ms"
    )


def _format_accuracy(language: Language, test: list[Pair], outputs: list[str]) -> str:
    matches = [_check_exact_match(language, pair, output) for pair, output in zip(test, outputs, strict=True)]
    return f"exact match {matches.count(True) / len(test):.1%}, {matches.count(None)} ill formed"


def _check_exact_match(language: Language, pair: Pair, output: str) -> bool | None:
    """Return whether `output` matches the target exactly, or None if it is malformed."""
    try:
        tree = language.read_checked(output)
    except ExampleError:
        return None
    return language.judge(language.read_checked(pair.target), tree, Sentence(pair.text, (), ()))["exact_match"]
