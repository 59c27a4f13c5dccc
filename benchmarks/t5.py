"""The baseline: t5-small, trained with transformers and decoded with CTranslate2.

The model is not fine-tuned, so its output length is forced to that of the gold programs. That favors it: every batch
stays full and ends at its mean length, whereas a real search waits for its longest sentence and the rest of the beam.
"""

import statistics
import tempfile
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import ctranslate2
import torch
import transformers

from benchmarks.case import BenchmarkCase
from benchmarks.inputs import load_case_config, read_shuffled_pairs
from benchmarks.processes import print_row, time_call
from treewright.models.tensors.runtime import apply_training_settings
from treewright.preprocessing.sentences import Pair

MODEL = "google-t5/t5-small"
TRAINING_BATCH_SIZE, DECODING_BATCH_SIZE, BEAM_WIDTH = 16, 32, 5
_ESCAPES = str.maketrans("<", "«")  # T5 has no subword token for `<`

Item = TypeVar("Item")


class EncodedPair(NamedTuple):
    source: list[int]
    target: list[int]


def measure(case: BenchmarkCase) -> None:
    tokenizer, corpus = load_tokenizer(), load_case_config(case).corpus
    sample_count = max(1, round(case.seconds / 4))
    distinct = list({pair.text: pair for pair in read_shuffled_pairs(corpus, "test")}.values())
    _measure_decoding(tokenizer, encode_pairs(tokenizer, distinct), sample_count)
    with apply_training_settings(1):  # the same allocator and denormal settings as treewright's training
        _measure_training(encode_pairs(tokenizer, read_shuffled_pairs(corpus, "train")), sample_count)


def load_tokenizer() -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoTokenizer.from_pretrained(MODEL)


def encode_pairs(tokenizer: Any, pairs: Sequence[Pair]) -> list[EncodedPair]:
    return [
        EncodedPair(tokenizer.encode(pair.text), tokenizer.encode(pair.target.translate(_ESCAPES))) for pair in pairs
    ]


def decode_tokens(tokenizer: Any, token_ids: list[int]) -> str:
    text: str = tokenizer.decode(token_ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    return text.translate({replacement: character for character, replacement in _ESCAPES.items()})


def compute_loss(model: Any, batch: Sequence[EncodedPair]) -> torch.Tensor:
    def pad_rows(rows: list[list[int]], value: int) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, value)

    padding = model.config.pad_token_id
    sources, labels = (
        pad_rows([pair.source for pair in batch], padding),
        pad_rows([pair.target for pair in batch], -100),
    )
    loss: torch.Tensor = model(input_ids=sources, attention_mask=sources != padding, labels=labels).loss
    return loss


def load_translator(model: str, compute_type: str = "int8") -> Any:
    with tempfile.TemporaryDirectory() as output_directory:
        ctranslate2.converters.TransformersConverter(model).convert(
            output_directory, quantization=compute_type, force=True
        )
        return ctranslate2.Translator(output_directory, compute_type=compute_type, intra_threads=1)


def _sample_evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Return the middle item of each of `count` equal parts: a stratified sample, if `items` is sorted."""
    count = min(count, len(items))
    return [items[(2 * part + 1) * len(items) // (2 * count)] for part in range(count)]


def split_into_batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _measure_training(pairs: list[EncodedPair], sample_count: int) -> None:
    model = transformers.T5ForConditionalGeneration.from_pretrained(MODEL).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def train_step(batch: Sequence[EncodedPair], bf16: bool) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            loss = compute_loss(model, batch)
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()

    def measure_throughput(batches: list[Sequence[EncodedPair]], bf16: bool) -> str:
        return (
            f"{sum(map(len, batches)) / sum(time_call(partial(train_step, batch, bf16)) for batch in batches):.2f} "
            "pairs/s"
        )

    ordered = sorted(pairs, key=lambda pair: (len(pair.target), len(pair.source)))
    batches = _sample_evenly(split_into_batches(ordered, TRAINING_BATCH_SIZE), sample_count)
    name = f"t5-small, training, {len(batches)} batch(es) of {TRAINING_BATCH_SIZE}"
    train_step(ordered[:1], False)
    print_row(f"{name}, fp32 (native)", measure_throughput(batches, False))
    if _has_bf16():
        train_step(ordered[:1], True)
        print_row(f"{name}, bf16 (native)", measure_throughput(batches, True))
    else:  # a full batch would take minutes
        print_row(
            "t5-small, training, one pair, bf16 (emulated)", measure_throughput([_sample_evenly(ordered, 1)], True)
        )


def _has_bf16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def _measure_decoding(tokenizer: Any, pairs: list[EncodedPair], sample_count: int) -> None:
    translator = load_translator(MODEL)

    def decode_batch(batch: Sequence[EncodedPair]) -> None:
        length = sum(len(pair.target) for pair in batch) // len(batch)
        results = translator.translate_batch(
            [tokenizer.convert_ids_to_tokens(pair.source) for pair in batch],
            beam_size=BEAM_WIDTH,
            min_decoding_length=length,
            max_decoding_length=length,
        )
        assert all(len(result.hypotheses[0]) == length for result in results)

    by_target = sorted(pairs, key=lambda pair: len(pair.target))
    decode_batch(by_target[:1])
    sampled_pairs = sorted(
        _sample_evenly(by_target, sample_count * DECODING_BATCH_SIZE), key=lambda pair: len(pair.source)
    )
    seconds = sum(
        time_call(partial(decode_batch, batch)) for batch in split_into_batches(sampled_pairs, DECODING_BATCH_SIZE)
    )
    latency_seconds = statistics.median(
        time_call(partial(decode_batch, [pair])) for pair in _sample_evenly(by_target, 2 * sample_count + 1)
    )
    print_row(
        f"t5-small, CTranslate2 {translator.compute_type}, beam {BEAM_WIDTH}",
        f"{len(sampled_pairs) / seconds:.1f} distinct sentences/s in batches of "
        f"{DECODING_BATCH_SIZE}, their programs averaging "
        f"{statistics.fmean(len(pair.target) for pair in sampled_pairs):.0f} pieces; one sentence "
        f"{latency_seconds * 1e3:.0f} ms",
        "",
    )
