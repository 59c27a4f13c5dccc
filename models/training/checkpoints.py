"""Checkpoints: the training state between two epochs, stored as one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from treewright.utils.errors import TreewrightError

CHECKPOINT_FILENAME = "checkpoint.safetensors"


@dataclass
class TrainerState:
    """Training progress. No random state is saved, because each epoch is seeded separately."""

    epoch: int = 0
    examples: int = 0
    seconds: float = 0.0
    best_epoch: int = 0
    dev_score: float | None = None
    dev_scores: dict[str, float] = field(default_factory=dict)


class CheckpointStore:
    def __init__(self, directory: Path, run_id: str, network: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """`run_id` identifies the recipe and data. A checkpoint with another `run_id` is ignored."""
        self.path, self.run_id, self.network, self.optimizer = (
            directory / CHECKPOINT_FILENAME,
            run_id,
            network,
            optimizer,
        )

    def write(self, trainer_state: TrainerState, best_weights: dict[str, Tensor]) -> Path:
        """Atomically save the weights, optimizer state, `trainer_state` and `best_weights`; return the file's path."""
        sections = {"weights": self.network.state_dict(), "best": best_weights, **self.optimizer.state_dict()["state"]}
        tensors = {
            f"{section}/{name}": value.cpu().clone()
            for section in sections
            for name, value in sections[section].items()
        }
        temporary_path = self.path.with_suffix(".draft")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.write_bytes(
                save(tensors, {"run": self.run_id, "standing": json.dumps(asdict(trainer_state))})
            )
            return temporary_path.replace(self.path)
        except OSError as error:
            temporary_path.unlink(missing_ok=True)
            raise TreewrightError(
                f"{self.path}: cannot write the checkpoint ({error.strerror}); free some space and run it again"
            ) from None

    def restore(self) -> tuple[TrainerState, dict[str, Tensor]]:
        """Load the weights and optimizer state; return the trainer state and the best weights.

        If the checkpoint is missing, corrupt or from another run, return the initial state.
        """
        sections: dict[str, dict[str, Tensor]] = {}
        try:
            reader: Any = safe_open(self.path, "pt")
        except (FileNotFoundError, SafetensorError):
            return TrainerState(), {}
        with reader as file:
            if file.metadata()["run"] != self.run_id:
                return TrainerState(), {}
            trainer_state = TrainerState(**json.loads(file.metadata()["standing"]))
            for key in file.keys():  # noqa: SIM118 (not a dict)
                section, name = key.split("/", 1)
                sections.setdefault(section, {})[name] = file.get_tensor(key).clone()
        self.network.load_state_dict(sections.pop("weights"))
        best_weights = sections.pop("best", {})
        learning_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.optimizer.load_state_dict(
            self.optimizer.state_dict() | {"state": {int(section): sections[section] for section in sections}}
        )
        for group, learning_rate in zip(self.optimizer.param_groups, learning_rates, strict=True):
            group["lr"] = learning_rate  # load_state_dict copies the tensor, but the schedule updates the original
        return trainer_state, best_weights
