"""LIBSVM's format: on each line a label, then index:value pairs."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from thalweg.tables.options import quoted
from thalweg.tables.read.source import Source

LINE = re.compile(r"\s*([-+\d.,eE]+\s+)?(qid:\d+\s+)?(\d+:[-+\w.]+\s*(\s|$))+")
NAMES = ["label", "indices", "values"]
BLOCK = 2**22


def is_libsvm(head: Sequence[str]) -> bool:
    lines = list(filter(None, map(_content, head[:20])))
    with_pairs = [line for line in lines if ":" in line]
    first_is_a_name = bool(lines) and re.fullmatch(r"[^\W\d][^:]*", lines[0])
    return not first_is_a_name and 2 * sum(bool(LINE.fullmatch(line)) for line in with_pairs) > len(with_pairs)


@dataclass
class LibsvmFile(Source):
    """As a table it has three columns: the label, and each row's lists of indices and values."""

    encoding: str
    shift: int = 0

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[pl.DataFrame]:
        with self.file.text(self.encoding) as file:
            while lines := file.readlines(BLOCK):
                if lines := list(filter(None, map(_content, lines))):
                    yield self._parsed(pl.Series(lines))[:, columns]

    def _parsed(self, lines: pl.Series) -> pl.DataFrame:
        words = lines.str.replace(r"^([^ ]*:)", "nan $1").str.replace(r" qid:\d+", "").str.split(" ")
        labels = words.list.first().cast(pl.Float64, strict=False)
        if labels.has_nulls():
            raise self._refusal(words.list.first().filter(labels.is_null())[0], "a label that is one number")
        pairs = words.list.slice(1).explode(empty_as_null=False)
        starts = np.append(0, np.cumsum(words.list.len().to_numpy() - 1, dtype=np.int64))
        before, after = pairs.str.splitn(":", 2).struct.unnest()
        indices = (before.cast(pl.Int32, strict=False) + self.shift).fill_null(-1).to_numpy()
        values = after.cast(pl.Float64, strict=False).to_numpy()
        rising = np.append(np.diff(indices, prepend=-1) > 0, True)
        rising[starts] = True
        for good, rule in (
            (indices >= 0, "index:value, with an index from 0 to 2,147,483,647"),
            (np.isfinite(values), "index:value, with a finite value. Leave out what is missing"),
            (rising, "each row's indices in rising order"),
        ):
            if not good.all():
                raise self._refusal(pairs[int(good.argmin())], rule)
        offsets = pl.Series(starts).to_arrow()  # by way of Polars: given an array, Arrow imports pandas
        lists = [pa.LargeListArray.from_arrays(offsets, pl.Series(each).to_arrow()) for each in (indices, values)]
        return pl.DataFrame(dict(zip("012", [labels, *lists], strict=True)))

    def _refusal(self, word: str, rule: str) -> ValueError:
        return ValueError(f"{self.file} begins as a LIBSVM file, but has {quoted(word)}. The format needs {rule}.")


def _content(line: str) -> str:
    """With no comment, and single spaces."""
    line = line.partition("#")[0].strip(" \t\r\n`\x1a")
    return " ".join(line.split()) if "\t" in line or "  " in line else line
