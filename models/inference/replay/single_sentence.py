"""Single-sentence CPU decoding: the encoder and the greedy step are recorded per input shape and replayed."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from treewright.models.decoder.action_decoder import Decoder, DecoderContext
from treewright.models.encoders.base import BUILT_IN_ENCODERS
from treewright.models.inference.decoder_state import (
    DecoderStepInputs,
    DecoderStepOutput,
    DecoderStepper,
    HypothesisInput,
)
from treewright.models.inference.replay.recording import NotReplayableError, Replay
from treewright.models.modules.layers import CachedModule
from treewright.models.network import Network
from treewright.models.sources import SourceBatch
from treewright.models.tensors.devices import list_tensors, map_tensors
from treewright.models.tensors.packing import PackingIndex
from treewright.preprocessing.sentences import Sentence

MOST_ITEMS = 100  # above this, arithmetic dominates the call overhead that a replay saves
MOST_SHAPES = 256  # per member, for the encoder and the step separately; further shapes run eagerly
_ARENA_BYTES = 16 << 20  # only the pages that are used take physical memory
Inputs = TypeVar("Inputs")
Result = TypeVar("Result")


class _ReplayCache(Generic[Inputs, Result]):
    """The recordings of one function by input shape, each with its own copy of the inputs."""

    def __init__(self, fixed_masks: bool) -> None:
        self.arena, self.fixed_masks = torch.empty(_ARENA_BYTES, dtype=torch.uint8), fixed_masks
        self.recordings_by_shape: dict[Hashable, tuple[list[Any], Replay[Result]] | None] = {}
        self.is_disabled = False

    def prepare_replay(
        self, shape: Hashable, inputs: Inputs, function: Callable[[Inputs], Result]
    ) -> Replay[Result] | None:
        """Copy `inputs` into the recording for `shape` and return its replay, or None to run eagerly.

        A shape is recorded on its second occurrence, so a single `predict` has no recording cost.
        """
        if shape not in self.recordings_by_shape or self.is_disabled:
            if len(self.recordings_by_shape) < MOST_SHAPES:
                self.recordings_by_shape[shape] = None
            return None
        if (recording := self.recordings_by_shape[shape]) is None:
            input_copies = map_tensors(inputs, torch.clone)
            try:
                replay = Replay(partial(function, input_copies), self.arena, self.fixed_masks)
            except NotReplayableError:  # a layer was modified
                self.is_disabled = True
                return None
            recording = self.recordings_by_shape[shape] = (
                [tensor.numpy() for tensor in list_tensors(input_copies)],
                replay,
            )
        for array, tensor in zip(recording[0], list_tensors(inputs), strict=True):
            array[...] = tensor.numpy()
        return recording[1]


class _SingleSentenceStepper(DecoderStepper):
    """Decodes one row per step, and is reused across sentences. Each step overwrites the previous step's result."""

    def __init__(self, decoder: Decoder, context: DecoderContext, max_steps: int) -> None:
        super().__init__(decoder, context, [0], 1 + max_steps)
        self.max_steps, self.replay_cache = (
            max_steps,
            _ReplayCache[DecoderContext, DecoderStepOutput](fixed_masks=False),
        )
        self.rows, self.zero_index = (
            torch.zeros(len(DecoderStepInputs._fields), 1, dtype=torch.int64),
            torch.zeros(1, dtype=torch.int64),
        )
        self.state, gate_inputs = torch.empty_like(self.states.data[:1]), self.combine.new_empty(1, 4 * self.size)
        if decoder.parent_feeding:
            parent_state = self.zero_index.clone()
            self.replay_parent_projection = Replay(partial(self._open, parent_state, gate_inputs))
            self.parent_state, self.new_gate_inputs, self.all_gate_inputs = (
                parent_state.numpy(),
                gate_inputs.numpy(),
                self.drives.data.numpy(),
            )
            self.all_gate_inputs[0] = self.new_gate_inputs
        self.input_array, self.new_state = self.rows.numpy()[:, 0], self.state.numpy()
        self.all_states = self.states.data.numpy()

    def restart(self, context: DecoderContext) -> None:
        self.input_array[:] = 0
        replay = self.replay_cache.prepare_replay(context.shape(), context, self._step_with_context)
        self.context, self.replay_step = context, replay or partial(self._step_with_context, context)
        self.states.size, self.drives.size = 0, 0
        self._start(self.zero_index, self.states.extend(1))

    def _step_with_context(self, context: DecoderContext) -> DecoderStepOutput:
        self.context, self.memory, self.places = context, context.memory, context.places
        return self._advance(DecoderStepInputs(*self.rows), PackingIndex(1), self.state)

    def step(
        self, hypothesis_inputs: Sequence[HypothesisInput], parent_states: list[int], packing: PackingIndex
    ) -> DecoderStepOutput:
        if self.decoder.parent_feeding and self.drives.size < len(parent_states):
            self.parent_state[0] = parent_states[-1]
            self.replay_parent_projection()
            self.all_gate_inputs[self.drives.size] = self.new_gate_inputs
            self.drives.size += 1
        self.input_array[:] = hypothesis_inputs[0]
        step = self.replay_step()
        self.all_states[self.states.size] = self.new_state
        self.states.size += 1
        return step


class _BranchingStepper(_SingleSentenceStepper):
    """A subtree and its continuation both follow the state that opened it, so that state is projected only once."""

    def __init__(self, decoder: Decoder, context: DecoderContext, max_steps: int) -> None:
        super().__init__(decoder, context, max_steps)
        feedback, self.feedback_projection = self.state.new_zeros(1, self.size), self.state.new_zeros(1, 4 * self.size)
        self.project_feedback = partial(torch.mm, feedback, self.feedback_weight, out=self.feedback_projection)
        self.feedback, self.projection_array = feedback.numpy(), self.feedback_projection.numpy()

    def restart(self, context: DecoderContext) -> None:
        self.cached_projections: dict[int, Any] = {}  # by the state row that opened each unfinished node
        super().restart(context)

    def _add_feedback(self, gate_inputs: Tensor, feedback: Tensor) -> Tensor:
        return gate_inputs.add_(self.feedback_projection)

    def step(
        self, hypothesis_inputs: Sequence[HypothesisInput], parent_states: list[int], packing: PackingIndex
    ) -> DecoderStepOutput:
        if (previous := hypothesis_inputs[0][1]) in self.cached_projections:
            self.projection_array[:] = self.cached_projections.pop(previous)
        else:
            self.feedback[:] = self.all_states[previous, : self.size]
            self.project_feedback()
            if previous == parent_states[-1]:
                self.cached_projections[previous] = self.projection_array.copy()
        return super().step(hypothesis_inputs, parent_states, packing)


class NetworkRecordings:
    """The encoder and stepper recordings of all members of a network."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._encoders: dict[Network, _ReplayCache[SourceBatch, DecoderContext]] = {}
        self._steppers: dict[Decoder, _SingleSentenceStepper] = {}
        self._modules: list[torch.nn.Module] = []
        self._layer_caches: list[tuple[CachedModule, object]] = []

    def can_replay(self, network: Network) -> bool:
        """Drop the recordings if a layer's weights changed. Return False if a module has hooks, which replays skip."""
        if not self._layer_caches or any(layer.memory() is not cache for layer, cache in self._layer_caches):
            self._encoders, self._steppers, self._modules = {}, {}, list(network.modules())
            self._layer_caches = [
                (module, module.memory()) for module in self._modules if isinstance(module, CachedModule)
            ]
        return not any(module._forward_hooks or module._forward_pre_hooks for module in self._modules)

    def context(self, member: Network, sentence: Sentence, batch: SourceBatch) -> DecoderContext:
        """Encode `batch`, by replay if possible. The result is valid until the next sentence is encoded."""
        label_count, edge_count = (len(sentence.graph.labels), len(sentence.graph.edges)) if sentence.graph else (0, 0)
        # The counts of words, labels and edges must determine every mask, and every call that the encoder makes.
        is_replayable = (
            member.config.encoder in BUILT_IN_ENCODERS and member.encoder.fixed_shapes and member.word_features is None
        )
        if not is_replayable or batch.columns is not None or (label_count and not member.vocabulary.labels):
            return member.context(batch)
        if member not in self._encoders:
            self._encoders[member] = _ReplayCache(fixed_masks=True)
        replay = self._encoders[member].prepare_replay(
            (len(sentence.words), label_count, edge_count), batch, member.context
        )
        return replay() if replay else member.context(batch)

    def get_stepper(self, decoder: Decoder, context: DecoderContext, max_steps: int) -> DecoderStepper:
        stepper = self._steppers.get(decoder)
        if stepper is None or stepper.max_steps < max_steps:
            stepper_class = _BranchingStepper if decoder.automaton.system.branches else _SingleSentenceStepper
            stepper = self._steppers[decoder] = stepper_class(decoder, context, max_steps)
        stepper.restart(context)
        return stepper


@contextmanager
def acquire_recordings(network: Network, sentences: Sequence[Sentence]) -> Iterator[NetworkRecordings | None]:
    """Yield the network's recordings, or None if `sentences` cannot use them or another thread holds their lock."""
    recordings = network.decoder.get_cached(NetworkRecordings)
    weight = network.decoder.combine
    is_eligible = len(sentences) == 1 and sentences[0].size <= MOST_ITEMS
    is_eligible = (
        is_eligible and weight.is_cpu and weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    )
    if not (is_eligible and recordings.lock.acquire(blocking=False)):
        yield None
        return
    try:
        yield recordings if recordings.can_replay(network) else None
    finally:
        recordings.lock.release()
