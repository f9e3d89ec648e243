"""Opening files for reading, compressed or not."""

import io
from pathlib import Path
from typing import IO

BLOCK = 2**20
# Code pages cannot be told apart by a few accents, so any other than the Western one has to be named.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def open_bytes(path: Path) -> IO[bytes]:
    from fsspec.implementations.local import LocalFileSystem
    from fsspec.utils import infer_compression

    return LocalFileSystem().open(str(path.absolute()), compression=infer_compression(path.name))


def open_text(path: Path, encoding: str) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), encoding, newline="")


def encoding_of(path: Path) -> str:
    """Judged from the first block that is not plain ASCII, however late it comes."""
    with open_bytes(path) as file:
        blocks = iter(lambda: file.read(BLOCK), b"")
        sample = next((block + file.readline(BLOCK) for block in blocks if not _plain(block)), None)
    if sample is None:
        return "utf-8"
    from chardet import detect

    found = detect(sample, max_bytes=len(sample), include_encodings=ENCODINGS, compat_names=False)
    if found["encoding"] is None:
        raise ValueError(f"{path} is not CSV, TSV, Parquet or LIBSVM. Export the table as one of those.")
    return found["encoding"]


def _plain(block: bytes) -> bool:
    return block.isascii() and b"\0" not in block
