"""Writing a file, all or nothing."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

DESCRIPTORS = "/proc/self/fd"  # where Linux lets a file with no name be given one
ENDING_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def replacing(path: str | os.PathLike[str] | IO[bytes]) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on the disk.

    It has no name while it is written, so a process that is killed then leaves nothing behind.
    A file that is open already is written as it is.
    """
    if not isinstance(path, str | os.PathLike):
        yield path
        return
    final = Path(path).resolve()
    draft = final.parent / f".thalweg-{os.urandom(6).hex()}.part"
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
            with open(path, "wb") as file:
                yield file
            return
        with _nameless(final.parent) as file:
            if final.exists() and os.chmod in os.supports_fd:
                os.chmod(file.fileno(), final.stat().st_mode)
            yield file
            _sync(file)
            with _ending_deferred():
                _publish(file, draft, final)
    except OSError as error:
        if error.filename is None or Path(str(error.filename)).parent == final.parent:
            error.filename = os.fspath(path)
        raise


def _nameless(folder: Path) -> IO[bytes]:
    with suppress(AttributeError, OSError):  # only Linux has O_TMPFILE, and not on every file system
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return tempfile.TemporaryFile(dir=folder)


def _publish(file: IO[bytes], draft: Path, final: Path) -> None:
    """A link cannot take the place of a file. A renaming can, so the draft then has a name for an instant."""
    if _linked(file, final):
        return
    try:
        if not _linked(file, draft):
            _copy(file, draft, final)
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def _linked(file: IO[bytes], name: Path) -> bool:
    try:
        # Python follows the link in /proc only if it is given a folder's descriptor, which a full path then ignores.
        os.link(f"{DESCRIPTORS}/{file.fileno()}", name, src_dir_fd=file.fileno())
    except (OSError, NotImplementedError):
        return False
    return True


def _copy(file: IO[bytes], draft: Path, final: Path) -> None:
    file.seek(0)
    with draft.open("xb") as copy:
        if final.exists():
            shutil.copymode(final, draft)
        shutil.copyfileobj(file, copy)
        _sync(copy)


def _sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def _ending_deferred() -> Iterator[None]:
    """A signal that would end the process at once waits for the end of the block."""
    received: list[int] = []
    may_handle = threading.current_thread() is threading.main_thread()
    deferred = [each for each in ENDING_SIGNALS if may_handle and signal.getsignal(each) is signal.SIG_DFL]
    for each in deferred:
        signal.signal(each, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        for each in deferred:
            signal.signal(each, signal.SIG_DFL)
        for number in received:
            signal.raise_signal(number)
