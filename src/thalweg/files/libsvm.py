"""LIBSVM's format: on each line a label, then index:value pairs."""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from thalweg.files.streams import open_text

LINE = re.compile(r"\s*([-+\d.,eE]+\s+)?(qid:\d+\s+)?(\d+:[-+\w.]+\s*(\s|$))+")
UNLABELLED = re.compile(r"^(?=[ \t]*\w+:)", re.MULTILINE)
BLOCK = 2**24


def is_libsvm(head: Sequence[str]) -> bool:
    lines = list(filter(None, (line.partition("#")[0].strip(" \t\r\n`") for line in head[:20])))
    with_pairs = [line for line in lines if ":" in line]
    first_is_a_name = bool(lines) and re.fullmatch(r"[^\W\d][^:]*", lines[0])
    return not first_is_a_name and 2 * sum(bool(LINE.fullmatch(line)) for line in with_pairs) > len(with_pairs)


class LibsvmFile:
    """As a table it has three columns: the label, and each row's lists of indices and values."""

    def __init__(self, path: Path, encoding: str) -> None:
        from sklearn.datasets import load_svmlight_file

        self.path, self.encoding, self.parse = path, encoding, load_svmlight_file
        self.names = ["label", "indices", "values"]

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        with open_text(self.path, self.encoding) as file:
            while lines := file.readlines(BLOCK):
                X, y = self._parsed("\n".join(map(str.rstrip, lines)))
                starts = X.indptr.astype(np.int64)
                lists = [pa.LargeListArray.from_arrays(starts, each) for each in (X.indices, X.data)]
                yield pl.DataFrame(dict(zip("012", [y, *lists], strict=True)))[:, columns]

    def _parsed(self, text: str) -> tuple[Any, np.ndarray]:
        try:
            X, y = self.parse(io.BytesIO(UNLABELLED.sub("nan ", text).encode()), zero_based=True)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{self.path} begins as a LIBSVM file, but a line breaks the format: {error}") from error
        if not np.isfinite(X.data).all():
            raise ValueError(f"{self.path} holds NaN or infinity. In LIBSVM format, leave such entries out.")
        return X, y
