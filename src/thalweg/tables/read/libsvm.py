"""LIBSVM's format: on each line a label, then index:value pairs."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thalweg.tables.arrays import Columns, matches
from thalweg.tables.cells import plain_numbers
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

    def parts(self, columns: Sequence[int], text: Collection[int]) -> Iterator[Columns]:
        with self.file.text(self.encoding) as file:
            while lines := file.readlines(BLOCK):
                if lines := list(filter(None, map(_content, lines))):
                    parsed = self._parsed(lines)
                    yield [parsed[j] for j in columns]

    def _parsed(self, lines: list[str]) -> Columns:
        text = pc.replace_substring_regex(pa.array(lines), r"^([^ ]*:)", r"nan \1")
        words = pc.split_pattern(pc.replace_substring_regex(text, r" qid:\d+", "", max_replacements=1), " ")
        written = pc.list_element(words, 0)
        labels = plain_numbers(written)
        if odd := written.filter(np.isnan(labels) & ~matches(written, "(?i)^nan$")):
            raise self._refusal(odd[0].as_py(), "a label that is one number")
        pairs = pc.list_slice(words, 1).flatten()
        starts = words.offsets.to_numpy() - np.arange(len(lines) + 1)
        halves = pc.split_pattern(pairs, ":", max_splits=1)
        ends = halves.offsets.to_numpy()
        indices = plain_numbers(halves.values.take(ends[:-1])) + self.shift
        values = plain_numbers(halves.values.take(ends[1:] - 1))
        is_index = (np.diff(ends) == 2) & (indices >= 0) & (indices < 2**31) & (indices == np.floor(indices))
        rising = np.append(np.diff(indices, prepend=-1) > 0, True)
        rising[starts] = True
        for good, rule in (
            (is_index, "index:value, with an index from 0 to 2,147,483,647"),
            (np.isfinite(values), "index:value, with a finite value. Leave out what is missing"),
            (rising, "each row's indices in rising order"),
        ):
            if not good.all():
                raise self._refusal(pairs[int(good.argmin())].as_py(), rule)
        lists = [pa.LargeListArray.from_arrays(starts, each) for each in (indices.astype(np.int32), values)]
        return [pa.array(labels), *lists]

    def _refusal(self, word: str, rule: str) -> ValueError:
        return ValueError(f"{self.file} begins as a LIBSVM file, but has {quoted(word)}. The format needs {rule}.")


def _content(line: str) -> str:
    """With no comment, and single spaces."""
    line = line.partition("#")[0].strip(" \t\r\n`\x1a")
    return " ".join(line.split()) if "\t" in line or "  " in line else line
