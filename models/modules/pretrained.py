"""A pretrained transformer that encodes a sentence and its table's column names into one vector per word."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from treewright.models.modules.huggingface import build_transformer
from treewright.models.tensors.ragged import Ragged, to_int_array
from treewright.models.vocabulary import PretrainedSpec

MAX_WINDOW_TOKENS = 512  # a longer input is split into several windows
MAX_TOKENS_PER_WORD = 16
MAX_CACHE_BYTES = 1 << 30  # size limit of a frozen encoder's vector cache; further texts are re-encoded on each use
MAX_STORED_ACTIVATION_TOKENS = 3072  # maximum number of tokens whose activations CPU training stores at once
_CACHE_SORT_SIZE, _CACHE_BATCH_SIZE = 1024, 32  # in windows
_MIN_TOKENS_PER_BATCH = 192  # below this, padding costs less than another call

Phrase = Sequence[tuple[str, int]]  # (word, output row) pairs
VectorCache = dict[tuple[int, ...], Tensor]  # a window's token ids -> (non-special tokens, hidden_size)


class _TokenWindow(NamedTuple):
    token_ids: tuple[int, ...]
    rows: list[int]  # output row per token; -1 for a special token


class PretrainedWordEncoder(nn.Module):
    def __init__(self, pretrained: PretrainedSpec, size: int) -> None:
        super().__init__()
        self.transformer = build_transformer(pretrained)
        transformer_config = self.transformer.config
        # Frozen, so that tokens absent from training stay comparable with the rest. This also halves Adam's work.
        self.transformer.get_input_embeddings().requires_grad_(False)
        self.projection = nn.Linear(transformer_config.hidden_size, size)
        # RoBERTa's positions start at 2.
        self._window_capacity = min(MAX_WINDOW_TOKENS, transformer_config.max_position_embeddings - 2) - 2
        self._padding_id = transformer_config.pad_token_id or 0

        from tokenizers import Tokenizer

        try:
            tokenizer = Tokenizer.from_str(pretrained.tokeniser)
        except Exception as error:  # noqa: BLE001 (tokenizers raises a bare Exception)
            raise ValueError(f"tokeniser: {error}") from None
        tokenizer.encode_special_tokens = True  # a literal "[SEP]" in a sentence is tokenized as text
        self._start_id, self._separator_id = tokenizer.encode("").ids

        def tokenize_word(word: str) -> list[int]:
            valid_text = word.encode(errors="replace").decode()  # the tokenizer rejects lone surrogates
            ids: list[int] = tokenizer.encode(f" {valid_text}", add_special_tokens=False).ids
            return ids[:MAX_TOKENS_PER_WORD]

        self.pieces = lru_cache(maxsize=1 << 16)(tokenize_word)
        self.kept: VectorCache | None = None  # if not None, the transformer is frozen during training

    def precompute_vectors(self, texts: Iterable[Sequence[Phrase]]) -> VectorCache:
        """Precompute the vector cache. Rounding depends on the batch, so lazy caching would change a resumed run."""
        cache: VectorCache = {}
        remaining_bytes = MAX_CACHE_BYTES
        windows = (
            window for text in texts for window in self._split_into_windows(text) if window.token_ids not in cache
        )
        while chunk := sorted(islice(windows, _CACHE_SORT_SIZE), key=lambda window: -len(window.token_ids)):
            for start in range(0, len(chunk), _CACHE_BATCH_SIZE):
                if remaining_bytes <= 0:
                    return cache
                vectors = self._encode_frozen(chunk[start : start + _CACHE_BATCH_SIZE])
                cache |= vectors
                remaining_bytes -= sum(tensor.nbytes for tensor in vectors.values())
        return cache

    def forward(self, texts: Sequence[Sequence[Phrase]], row_count: int) -> Tensor:
        """Encode each text's phrases jointly, and mean-pool each word's subword tokens: (row_count, size)"""
        windows = sorted(
            (window for text in texts for window in self._split_into_windows(text)),
            key=lambda window: -len(window.token_ids),
        )
        states = (
            self._encode_with_cache(windows, self.kept)
            if self.training and self.kept is not None
            else self._encode_windows(windows)
        )
        vectors = self.projection(states)
        word_rows = torch.from_numpy(to_int_array(row for window in windows for row in window.rows if row >= 0)).to(
            vectors.device
        )
        sums = vectors.new_zeros(row_count, vectors.shape[1]).index_add_(0, word_rows, vectors)
        pooled: Tensor = sums / torch.bincount(word_rows, minlength=row_count).clamp(min=1)[:, None]
        return pooled

    def _encode_windows(self, windows: list[_TokenWindow]) -> Tensor:
        """Encode `windows`, sorted by descending length: (non-special tokens, hidden_size)"""
        device, states = self.projection.weight.device, []
        # Activations take about 0.4 MB per token even in a small encoder, so large batches use checkpointing.
        is_large = sum(len(window.token_ids) for window in windows) > MAX_STORED_ACTIVATION_TOKENS
        use_checkpointing = is_large and self.transformer.training and device.type == "cpu"
        run_transformer = (
            partial(checkpoint, self.transformer, use_reentrant=False) if use_checkpointing else self.transformer
        )
        for group in [windows] if device.type == "cuda" else _group_by_length(windows):
            token_ids, word_rows = (
                torch.from_numpy(Ragged.from_lists(lists).padded(np.arange(len(group)))).to(device)
                for lists in zip(*group, strict=True)
            )
            # Each is (windows, tokens).
            ids, attention_mask = torch.where(token_ids < 0, self._padding_id, token_ids), token_ids >= 0
            states.append(
                run_transformer(input_ids=ids, attention_mask=attention_mask).last_hidden_state[word_rows >= 0]
            )
        return torch.cat(states)

    def _encode_with_cache(self, windows: list[_TokenWindow], cache: VectorCache) -> Tensor:
        uncached = self._encode_frozen([window for window in windows if window.token_ids not in cache])
        return torch.cat(
            [(uncached if window.token_ids in uncached else cache)[window.token_ids] for window in windows]
        ).float()

    def _encode_frozen(self, windows: list[_TokenWindow]) -> VectorCache:
        """Encode without dropout or gradients. Half precision is sufficient, and doubles the cache's capacity."""
        if not windows:
            return {}
        sizes = [sum(row >= 0 for row in window.rows) for window in windows]
        self.transformer.eval()
        with torch.no_grad():
            states = self._encode_windows(windows).half().split_with_sizes(sizes)
        self.transformer.train(self.training)
        return {window.token_ids: vectors for window, vectors in zip(windows, states, strict=True)}

    def _split_into_windows(self, text: Sequence[Phrase]) -> Iterator[_TokenWindow]:
        tokens: list[tuple[int, int]] = []
        for phrase in text:
            tokens += [(self._separator_id, -1)] * bool(tokens)
            tokens += [(token_id, row) for word, row in phrase for token_id in self.pieces(word)]
        for start in range(0, max(1, len(tokens)), self._window_capacity):
            window = [(self._start_id, -1), *tokens[start : start + self._window_capacity], (self._separator_id, -1)]
            yield _TokenWindow(tuple(token_id for token_id, _ in window), [row for _, row in window])


def _group_by_length(windows: list[_TokenWindow]) -> Iterator[list[_TokenWindow]]:
    """Batch `windows`, sorted by descending length, into groups of similar length."""
    group: list[_TokenWindow] = []
    for window in windows:
        max_length = len(group[0].token_ids) if group else 0
        size = len(group) * max_length
        if size >= MAX_STORED_ACTIVATION_TOKENS or (
            len(window.token_ids) < 0.8 * max_length and size >= _MIN_TOKENS_PER_BATCH
        ):
            yield group
            group = []
        group.append(window)
    yield group
