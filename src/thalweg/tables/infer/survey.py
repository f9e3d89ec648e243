"""The first pass over a table: a summary of each column."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thalweg.tables import cells, dates
from thalweg.tables.arrays import as_mask, as_text, is_typed
from thalweg.tables.cells import STYLES, Reading
from thalweg.tables.encode.levels import MAX_LEVELS
from thalweg.tables.infer.summary import STRAYS, ColumnSummary, Moments, Survey, extend
from thalweg.tables.options import Options, Request

# Parts are judged in runs, since each column and each distinct text costs time. A run ends at either size.
RUN_ROWS = 2**16
RUN_BYTES = 2**26
PROBE = 300  # distinct values on which a reading is tried before it is tried on all


def survey_parts(parts: Iterable[pa.RecordBatch], request: Request) -> Survey:
    """Text is always counted by value, and so are the numbers of the columns that are to be `counted`."""
    survey: Survey = {}
    for run in _runs(parts):
        for name, chunks in zip(request.columns, run.columns, strict=True):
            countable = name not in survey or survey[name].countable
            if is_typed(chunks):
                summary = _of_typed(
                    chunks.combine_chunks(), request.options.of(name), countable and name in request.counted
                )
            elif pa.types.is_nested(chunks.type) or "binary" in str(chunks.type):
                summary = _of_nested(chunks)
            else:
                summary = _of_text(chunks, request.options.of(name), countable)
            extend(survey, name, summary)
    return survey


def _runs(parts: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    run: list[pa.RecordBatch] = []
    size = 0
    for part in parts:
        if run and (size > RUN_BYTES or sum(map(len, run)) > RUN_ROWS or part.schema != run[0].schema):
            yield pa.Table.from_batches(run)
            run = []
            size = 0
        run.append(part)
        size += part.get_total_buffer_size()
    if run:
        yield pa.Table.from_batches(run)


def _of_nested(column: pa.ChunkedArray) -> ColumnSummary:
    summary = ColumnSummary(len(column), nested=True)
    if column.type == pa.large_list(pa.int32()):  # LIBSVM's indices
        summary.readings[Reading()] = Moments.of(pc.list_flatten(column).drop_null().to_numpy())
    return summary


def _of_typed(column: pa.Array, options: Options, counted: bool) -> ColumnSummary:
    kind = "date" if pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type) else "number"
    reading = Reading(kind, STYLES[kind][0])
    values = cells.values(column, reading, options)
    finite = np.isfinite(values)
    summary = ColumnSummary(len(column), zone=dates.zone_of(column), typed=True)
    if not finite.all():
        summary.missing = int(np.isnan(values).sum())
        summary.strays[reading] = list(map(str, np.unique(values[np.isinf(values)])))
        values = values[finite]
    moments = Moments.of(values, None, kind == "date")  # they hold in either style, beside any other part's text
    summary.readings = {Reading(kind, style): moments for style in STYLES[kind]}
    if counted:
        distinct, repeats = column.filter(finite).value_counts().flatten()
        summary.counts = _tally(distinct, repeats.to_numpy())
    return summary


def _of_text(column: pa.ChunkedArray, options: Options, counted: bool) -> ColumnSummary:
    distinct, times = column.value_counts().flatten()
    text = cells.cleaned(as_text(distinct), options)
    repeats = times.to_numpy()[as_mask(text.is_valid())]
    text = text.drop_null()
    vague = cells.is_among(text, cells.VAGUE)
    summary = ColumnSummary(len(column), len(column) - int(repeats.sum()), int(repeats[vague].sum()))
    summary.counts = _tally(text, repeats) if counted else None
    if summary.vague:
        summary.nones = int(repeats[cells.is_among(text, ["none"])].sum())
        text = text.filter(~vague)
    if summary.filled:
        _try_readings(summary, text, repeats[~vague], options)
    return summary


def _try_readings(summary: ColumnSummary, text: pa.Array, repeats: np.ndarray, options: Options) -> None:
    earlier: dict[tuple[str, str], np.ndarray] = {}  # what other styles made of the cells, by kind and unit
    for reading in _promising(text, options):
        parsed = cells.parse(text, reading, options)
        others = earlier.get((reading.kind, reading.unit), parsed)
        if not summary.doubtful and (differs := (parsed < others) | (parsed > others)).any():
            summary.doubtful = text[int(differs.argmax())].as_py()
        earlier[reading.kind, reading.unit] = np.fmin(others, parsed)
        good = ~np.isnan(parsed)
        summary.readings[reading] = Moments.of(parsed[good], repeats[good], reading.kind == "date")
        summary.strays[reading] = text.filter(~good)[:STRAYS].to_pylist()
    summary.example = (pc.min(text) if summary.readings else text[len(text) // 2]).as_py()
    if not summary.readings:  # beside another file's numbers or dates, these are the strays
        strays = text[:STRAYS].to_pylist()
        summary.strays = {Reading(kind, style): strays for kind in STYLES for style in STYLES[kind]}


def _tally(distinct: pa.Array, repeats: np.ndarray) -> Counter[str] | None:
    if len(distinct) > MAX_LEVELS:
        return None
    counts: Counter[str] = Counter()
    for value, count in zip(as_text(distinct).to_pylist(), repeats.tolist(), strict=True):
        counts[value] = counts.get(value, 0) + count
    return counts


def _promising(text: pa.Array, options: Options) -> list[Reading]:
    """The readings worth trying on every value: in a long column, those that do best on a sample of it."""
    probe = text[:: 1 + len(text) // PROBE]
    if not (figures := sorted(filter(cells.FIGURE.match, probe.to_pylist()))):
        return []
    marks = [options.decimal] if options.decimal else STYLES["number"]
    orders = [options.dates] if options.dates else STYLES["date"][: 2 + any(map(dates.SHORT_DATE.match, figures))]
    units = dict.fromkeys(["", cells.unit_of(figures[len(figures) // 2])])
    readings = [Reading("number", mark, unit) for unit in units for mark in marks]
    if any(dates.DATE_LIKE.search(each) or dates.COMPACT_DATE.fullmatch(each) for each in figures):
        readings += [Reading("date", order) for order in orders]
    if len(probe) == len(text):
        return readings
    read = {each: np.isfinite(cells.parse(probe, each)).sum() for each in readings}
    best = {(each.kind, each.unit) for each in readings if read[each] == max(read.values())}
    return [each for each in readings if read[each] and (each.kind, each.unit) in best]
