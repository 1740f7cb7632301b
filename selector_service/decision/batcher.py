"""The queue in front of the checkpoints. It has no timer: what waits when the model is free is the batch."""

import asyncio
import math
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from selector_service.decision.encoding import Tokens
from selector_service.decision.engine import Engine
from selector_service.decision.question import NoTimeError

MAX_WAITING = 64
# The weight of the latest pass in an engine's cost per token.
SMOOTHING = 0.2
# Each question that an idle model turns away lowers that cost, or one stall could keep it idle for ever.
IDLE_DECAY = 0.95


@dataclass(eq=False)
class _Job:
    engine: Engine
    tokens: Tokens
    width: int
    deadline: float
    answer: Future[tuple[float, ...]] = field(default_factory=Future)


class Batcher:
    """Runs every engine on one thread, as they share the same cores."""

    def __init__(self, max_waiting: int = MAX_WAITING) -> None:
        self._max_waiting = max_waiting
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="laya")
        self._lock = threading.Lock()
        self._waiting: list[_Job] = []
        self._seconds_per_token: dict[Engine, float] = {}
        self._busy_until = 0.0

    @property
    def depth(self) -> int:
        return len(self._waiting)

    def measure(self, engine: Engine, tokens: Tokens) -> None:
        """Warm an engine up, and take a first measure of its cost."""
        engine.answer([tokens])
        started = time.monotonic()
        engine.answer([tokens])
        self._seconds_per_token[engine] = (time.monotonic() - started) / engine.width(tokens)

    async def answer(self, engine: Engine, tokens: Tokens, deadline: float | None) -> tuple[float, ...]:
        """Raises NoTimeError: at once if the queue is full or too slow for `deadline`, and at the latest by then."""
        job = _Job(engine, tokens, engine.width(tokens), math.inf if deadline is None else deadline)
        self._admit(job)
        try:
            self._worker.submit(self._run_batch)
            async with asyncio.timeout(None if deadline is None else deadline - time.monotonic()):
                return await asyncio.wrap_future(job.answer)
        except TimeoutError:
            raise NoTimeError("deadline") from None
        finally:
            with self._lock, suppress(ValueError):
                self._waiting.remove(job)

    def close(self) -> None:
        """Finish what is waiting, then stop the thread."""
        self._worker.shutdown()

    def _admit(self, job: _Job) -> None:
        with self._lock:
            if len(self._waiting) >= self._max_waiting:
                raise NoTimeError("queue_full")
            now = time.monotonic()
            if max(now, self._busy_until) + self._cost([*self._waiting, job]) > job.deadline:
                if not self._waiting and not self._busy_until and now < job.deadline:
                    self._seconds_per_token[job.engine] *= IDLE_DECAY
                raise NoTimeError("deadline")
            self._waiting.append(job)

    def _cost(self, jobs: list[_Job]) -> float:
        return sum(job.width * self._seconds_per_token[job.engine] for job in jobs)

    def _run_batch(self) -> None:
        if not (batch := self._take_batch()):
            return
        started = time.monotonic()
        try:
            answers = batch[0].engine.answer([job.tokens for job in batch])
        except Exception as error:  # noqa: BLE001 - raised again in each caller
            self._busy_until = 0.0
            for job in batch:
                job.answer.set_exception(error)
        else:
            self._record(batch, time.monotonic() - started)
            for job, probabilities in zip(batch, answers, strict=True):
                job.answer.set_result(probabilities)

    def _take_batch(self) -> list[_Job]:
        """The oldest question, with those that can share its pass without making any of them late."""
        with self._lock:
            batch: list[_Job] = []
            now = time.monotonic()
            for job in list(self._waiting):
                if not batch or self._can_join(job, batch, now):
                    self._waiting.remove(job)
                    if job.answer.set_running_or_notify_cancel():
                        batch.append(job)
            self._busy_until = now + self._cost(batch) if batch else 0.0
            return batch

    def _can_join(self, job: _Job, batch: list[_Job], now: float) -> bool:
        joined = [*batch, job]
        return (
            (job.engine, job.width) == (batch[0].engine, batch[0].width)
            and len(joined) * job.width <= job.engine.batch_tokens
            and now + self._cost(joined) <= min(member.deadline for member in joined)
        )

    def _record(self, batch: list[_Job], seconds: float) -> None:
        with self._lock:
            engine, measured = batch[0].engine, seconds / sum(job.width for job in batch)
            self._seconds_per_token[engine] += SMOOTHING * (measured - self._seconds_per_token[engine])
            self._busy_until = 0.0
