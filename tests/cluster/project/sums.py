"""The example language, with hooks that record which process runs it and pause or kill it at a known point."""

import os
import signal
import time
from pathlib import Path

from arithmetic import Arithmetic

DISK = Path("/tmp")


class Sums(Arithmetic):
    def __init__(self, grammar, options):
        super().__init__(grammar, options)
        self.scorings = 0

    def read(self, text):
        if (DISK / "die").exists():
            (DISK / "die").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().read(text)

    def corpus_scores(self, golds, outputs):
        """Rank 0 calls this after each epoch."""
        from treewright.models.training import trainer

        trainer.SECONDS_BETWEEN_CHECKPOINTS = 0
        self.scorings += 1
        with (DISK / "scorings").open("a") as file:
            print(os.getpid(), file=file)
        while self.scorings > 2 and (DISK / "hold").exists():
            (DISK / "held").touch()
            time.sleep(0.2)
        return {}
