"""Dynamic batching of the sentences of concurrent requests."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

from treewright.models.inference.results import Parse
from treewright.preprocessing.sentences import Table
from treewright.utils.errors import TreewrightError

if TYPE_CHECKING:
    from treewright.models.parser import Parser

BATCH = 256  # sentences
MAX_WAITING = 512  # requests


class BusyError(TreewrightError):
    """Requests arrive faster than they can be answered."""


@dataclass(eq=False)
class _ParseJob:
    texts: list[str]
    table: Table | None
    reference_time: datetime | None
    search_options: tuple[int, bool]  # (k, with_attention). A larger k widens the beam, so a batch shares these.
    future: Future[list[Parse]] = field(default_factory=Future)


class Batcher:
    """Runs the model in one thread. Requests received meanwhile form the next batch, so batching adds no wait."""

    def __init__(self, parser: "Parser") -> None:
        self.parser = parser
        self.batches = self.sentences = 0
        self._queue: list[_ParseJob] = []
        self._lock = threading.Lock()
        self._executor = ThreadPoolExecutor(1, "parser")

    def submit(
        self,
        texts: list[str],
        table: Table | None,
        k: int,
        with_attention: bool = False,
        reference_time: datetime | None = None,
    ) -> Future[list[Parse]]:
        job = _ParseJob(texts, table, reference_time, (k, with_attention))
        with self._lock:
            if len(self._queue) >= MAX_WAITING:
                raise BusyError(f"{MAX_WAITING} requests are waiting already; try again shortly")
            self._queue.append(job)
        self._executor.submit(lambda: self._run_batch(self._take_batch()))
        return job.future

    def _take_batch(self) -> list[_ParseJob]:
        """Dequeue the oldest job, and as many jobs with the same `search_options` as fit in the batch."""
        with self._lock:
            jobs = self._queue[:1]
            remaining_capacity = BATCH - sum(len(job.texts) for job in jobs)
            for job in self._queue[1:]:
                if job.search_options == jobs[0].search_options and len(job.texts) <= remaining_capacity:
                    jobs.append(job)
                    remaining_capacity -= len(job.texts)
            taken = set(jobs)
            self._queue = [job for job in self._queue if job not in taken]
        return [job for job in jobs if job.future.set_running_or_notify_cancel()]

    def _run_batch(self, jobs: list[_ParseJob]) -> None:
        if not jobs:
            return
        texts = [text for job in jobs for text in job.texts]
        tables = [job.table for job in jobs for _ in job.texts]
        reference_times = [job.reference_time for job in jobs for _ in job.texts]
        try:
            parses = iter(self.parser.parse(texts, tables, *jobs[0].search_options, reference_times))
        except Exception as error:  # noqa: BLE001 (re-raised only in the request that caused it)
            if len(jobs) == 1:
                jobs[0].future.set_exception(error)
            else:
                for job in jobs:
                    self._run_batch([job])
            return
        self.batches, self.sentences = self.batches + 1, self.sentences + len(texts)
        for job in jobs:
            job.future.set_result(list(islice(parses, len(job.texts))))
