"""One pool of threads for every kernel, and the limit on BLAS's own threads that goes with it.

Numba's threading layers abort under user threads or after a fork, so kernels are serial, release the
GIL, and run here.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


@cache
def count() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS says so, as in joblib's workers."""
    from joblib import cpu_count  # it knows of affinity masks and container quotas

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(asked)) if asked.isdigit() and int(asked) > 0 else cpu_count()


class _Task:
    """Work that runs once, on whichever thread claims it first."""

    def __init__(self, work: Callable[[Any], Any], item: Any) -> None:
        self.work: Any = work
        self.item, self.finished = item, False
        self.answer: Any = None
        self.error: BaseException | None = None
        self.claim, self.done = threading.Lock(), threading.Lock()
        self.done.acquire()

    def run(self) -> None:
        if self.claim.acquire(blocking=False):
            try:
                self.answer = self.work(self.item)
            except BaseException as error:
                self.error = error
            finally:
                self.finished = True
                self.done.release()

    def close(self) -> None:
        """Withdraw it if it has not begun. A busy pool may keep it in the queue for long, so it must hold nothing."""
        if self.claim.acquire(blocking=False) or self.finished:
            self.work = self.item = self.answer = None


class _Shared:
    """What threads share. A forked child starts with a new one, as it has none of the threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.tasks: SimpleQueue[_Task] = SimpleQueue()
        self.workers = 0
        self.blas_holders = 0
        self.blas_limit: Any = None

    def hire(self, workers: int) -> None:
        with self.lock:
            for _ in range(self.workers, workers):
                threading.Thread(target=self._serve, name="thalweg", daemon=True).start()
                self.workers += 1

    def _serve(self) -> None:
        while True:
            self.tasks.get().run()


_shared = _Shared()


def _after_fork() -> None:
    global _shared
    parent, _shared = _shared, _Shared()
    if parent.blas_holders:
        parent.blas_limit.restore_original_limits()
        _let_go()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def spread(work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """[work(item) for item in items] on all cores.

    The caller works too, so a busy pool cannot block it, and Ctrl-C is seen as soon as one item ends.
    """
    helpers = min(count(), len(items)) - 1 if len(items) > 1 else 0
    if not helpers:
        return [work(item) for item in items]
    if _shared.workers < helpers:
        _shared.hire(helpers)
    tasks = [_Task(work, item) for item in items]
    try:
        for task in reversed(tasks[1:]):
            _shared.tasks.put(task)
        for task in tasks:
            task.run()
            if task.error:
                raise task.error
        for task in tasks:
            task.done.acquire()
            if task.error:
                raise task.error
        return [task.answer for task in tasks]
    finally:
        for task in tasks:
            task.close()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _no_libraries() -> Any:
    return _blas().select(user_api=[])


def _let_go() -> None:
    """From 3.8, threadpoolctl ignores every thread but the first to set a limit, until that one leaves a `with`.

    The last fit to end may not be on the thread of the first to begin, so none may keep that hold.
    """
    with _no_libraries().limit():
        pass


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, or its idle threads spin on the cores that the pool needs.

    The limit is counted: overlapping fits would otherwise restore each other's, and leave it at one.
    """
    shared = _shared
    with shared.lock:
        if not shared.blas_holders:
            shared.blas_limit = _blas().limit(limits=1)
            _let_go()
        shared.blas_holders += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.blas_holders -= 1
            if not shared.blas_holders:
                shared.blas_limit.restore_original_limits()
                _let_go()
