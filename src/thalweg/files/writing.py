"""Writing a file, all or nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    final = Path(path).resolve()
    draft = final.parent / f".thalweg-{secrets.token_hex(6)}.part"
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
            with open(path, "wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        if draft.exists():
            draft.unlink()
