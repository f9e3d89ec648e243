"""One pool of threads for every kernel.

Numba's threading layers abort under user threads or after a fork, so kernels are serial, release the
GIL, and run here.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from thalweg.core import blas

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class _Job:
    """One call of `spread`. Its caller takes items from the front, and helpers from the back."""

    def __init__(self, work: Callable[[Any], Any], items: Sequence[Any], threads: int, outer: "_Job | None") -> None:
        self.work: Any = work
        self.left = deque(enumerate(items))
        self.threads = threads
        self.outer = outer
        # A helper must hold one of these. Jobs within a job share them, so that together they keep to the limit.
        self.permits: deque[int] = outer.permits if outer else deque(range(threads - 1))
        self.helped: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        self.error: BaseException | None = None
        self.closed = False

    def lead(self, answers: list[Any]) -> None:
        missing = len(answers)
        while missing and not self.error:
            place, answer = self._run(self.left.popleft) or self.helped.get()
            answers[place] = answer
            missing -= 1
        if self.error:
            raise self.error

    def help(self) -> None:
        try:
            permit = self.permits.pop()
        except IndexError:
            return
        _pool.here.job = self
        try:
            while done := self._run(self.left.pop):
                self.helped.put(done)
        except BaseException as error:
            self.error = error
            self.left.clear()
            self.helped.put((0, None))  # wakes the caller
        finally:
            _pool.here.job = None
            self.permits.append(permit)

    def _run(self, take: Callable[[], tuple[int, Any]]) -> tuple[int, Any] | None:
        work = self.work  # read first: `close` drops it only after the items
        try:
            place, item = take()
        except IndexError:
            return None
        return place, work(item)

    def close(self) -> None:
        """Withdraw what has not begun. A busy pool may keep the job in its queue for long, so it must hold nothing."""
        self.closed = True
        self.left.clear()
        self.work = self.error = None


class _Here(threading.local):
    """What one thread is in the middle of."""

    job: _Job | None = None
    limit: float | None = None  # the user's limit on threads, as it was when this thread's fit began


class _Pool:
    """A forked child starts with a new one, as it has none of the threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.workers = 0
        self.here = _Here()

    def hire(self, workers: int) -> None:
        with self.lock:
            for _ in range(self.workers, workers):
                threading.Thread(target=self._serve, name="thalweg", daemon=True).start()
                self.workers += 1

    def _serve(self) -> None:
        blas.hold_on_this_thread()
        while True:
            self.jobs.get().help()


_pool = _Pool()


def _after_fork() -> None:
    global _pool
    _pool = _Pool()


if os.name == "posix":
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _cores() -> int:
    from joblib import cpu_count  # it knows of affinity masks and container quotas

    asked = os.environ.get("OMP_NUM_THREADS", "")  # as in joblib's workers
    return min(cpu_count(), int(asked)) if asked.isdigit() and int(asked) > 0 else cpu_count()


def count() -> int:
    """The cores that this process may use, or fewer under OMP_NUM_THREADS or `threadpoolctl.threadpool_limits`."""
    return int(min(_cores(), _limit()))


def _limit() -> float:
    here = _pool.here
    return here.job.threads if here.job else here.limit or blas.users_limit()


def spread(work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """[work(item) for item in items] on all cores.

    The caller works too, so a busy pool cannot block it, and Ctrl-C is seen as soon as its item lets go of the core.
    Helpers then take no more items, and a long item ends at its next `stop_if_abandoned`.
    """
    stop_if_abandoned()
    threads = count() if len(items) > 1 else 1
    if threads == 1:
        return [work(item) for item in items]
    if _pool.workers < threads - 1:
        _pool.hire(threads - 1)
    here = _pool.here
    job = _Job(work, items, threads, here.job)
    answers: list[Any] = [None] * len(items)
    try:
        here.job = job
        for _ in range(min(threads, len(items)) - 1):
            _pool.jobs.put(job)
        job.lead(answers)
        return answers
    finally:
        job.close()
        here.job = job.outer


def stop_if_abandoned() -> None:
    """End this thread's item if its `spread` has raised, as on Ctrl-C, which only the main thread receives."""
    job = _pool.here.job
    while job:
        if job.closed:
            raise CancelledError
        job = job.outer


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, or its idle threads spin on the cores that the pool needs."""
    here = _pool.here
    if here.limit is not None:
        yield
        return
    try:
        here.limit = _limit()
        with blas.held():
            yield
    finally:
        here.limit = None
