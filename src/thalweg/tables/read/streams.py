"""Opening files for reading, compressed or not."""

import io
import json
import lzma
import zipfile
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from thalweg.tables.read.ahead import read_ahead

BLOCK = 2**20
PIECE = 2**16
TAIL_BYTES = 2**16  # in which a footer is looked for
# By their first bytes. Those of bzip2 are letters, so its block size is matched too.
CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ": "xz"}
CODECS |= {b"BZh%d" % level: "bz2" for level in range(1, 10)}
Blocks = Generator[bytes, None, None]


@dataclass(frozen=True)
class File:
    path: Path
    member: str | None = None  # of a zip archive
    rewritten: Callable[[], Blocks] | None = None  # gives the same table as delimited text

    def __str__(self) -> str:
        return str(self.path / self.member if self.member else self.path)

    def blocks(self, size: int | None = None) -> Blocks:
        """The bytes, decompressed, up to `size`."""
        with self.open() as file:
            while block := file.read(BLOCK if size is None else min(size, BLOCK)):
                size = None if size is None else size - len(block)
                yield block

    def open(self, size: int | None = None) -> IO[bytes]:
        if size is not None:
            return io.BufferedReader(_Stream(self.blocks(size)))
        if self.rewritten:
            return io.BufferedReader(_Stream(self.rewritten()))
        file = self._stored()
        codec = next((CODECS[magic] for magic in CODECS if file.peek(8).startswith(magic)), None)
        return io.BufferedReader(_Stream(_decompressed(file, codec))) if codec else file

    def text(self, encoding: str) -> IO[str]:
        return io.TextIOWrapper(self.open(), encoding, newline="")

    def _stored(self) -> Any:
        if self.member is None:
            return self.path.open("rb")
        with zipfile.ZipFile(self.path) as archive:
            return archive.open(self.member)


class _Stream(io.RawIOBase):
    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.rest = self.rest or memoryview(next(self.blocks, b""))
        size = min(len(buffer), len(self.rest))
        buffer[:size] = self.rest[:size]
        self.rest = self.rest[size:]
        return size

    def close(self) -> None:
        self.blocks.close()
        super().close()


def _decompressed(file: IO[bytes], codec: str) -> Blocks:
    with file, lzma.open(file) if codec == "xz" else pa.CompressedInputStream(file, codec) as inner:
        yield from iter(lambda: inner.read(BLOCK), b"")


class Scan(NamedTuple):
    encoding: str
    size: int
    tail: bytes  # with all the empty rows at the end
    has_quotes: bool
    has_padding: bool  # whether some number may begin with a needless zero, as the code 02134 does


def scan(file: File, encoding: str | None = None) -> Scan:
    """What only a pass over all the bytes can tell. Text that is not Unicode is taken as Windows-1252."""
    size = 0
    tail = b""
    has_quotes = has_padding = False
    for block in read_ahead(file.blocks(), 2):
        if not size and not encoding and (marked := json.detect_encoding(block)) != "utf-8":
            encoding = marked  # by a byte-order mark, or by the zeros of UTF-16
        if not encoding and not block.isascii():
            broken = block.decode("utf-8", "replace")[:-1].count("\ufffd") > block.count("\ufffd".encode())
            encoding = "cp1252" if broken else "utf-8"
        size += len(block)
        has_quotes = has_quotes or b'"' in block
        has_padding = has_padding or any(map(_has_padding, _overlapping(tail[-2:] + block)))
        tail = (tail[-TAIL_BYTES:] if block.strip(b",;|\t\r\n \0") else tail) + block
    return Scan(encoding or "utf-8", size, tail, has_quotes, has_padding or "16" in (encoding or ""))


def _overlapping(block: bytes) -> Iterator[np.ndarray]:
    """Pieces that fit the processor's cache, which makes the search five times faster."""
    codes = np.frombuffer(block, np.uint8)
    return (codes[start : start + PIECE + 2] for start in range(0, len(codes), PIECE))


def _has_padding(codes: np.ndarray) -> bool:
    """Whether a zero comes before a digit, and after neither a digit nor one of - . / : as in fractions and dates."""
    opens = codes[:-2] - ord("-") > ord(":") - ord("-")  # subtraction wraps around, so this tests a range
    return bool((opens & (codes[1:-1] == ord("0")) & (codes[2:] - ord("0") < 10)).any())
