"""A small table with every kind of column, and ways to write it and to run the commands on it."""

import csv
import hashlib
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import numpy as safetensors

from thalweg.cli.main import main

HEADER = ["id", "note", "city", "price", "count", "when", "member", "bought"]
CITIES = ["Zürich", "Köln", "São Paulo"]


def sales(n=120, seed=0):
    """Rows of text. The price of every seventh is missing."""
    rng, rows = np.random.default_rng(seed), []
    for i in range(n):
        price, city = round(rng.normal(800, 900), 2), rng.integers(3)
        bought = price + 600 * (city == 1) + rng.normal(0, 500) > 900
        when = date(2023, 1, 1) + timedelta(int(rng.integers(700)))
        rows.append([
            str(i + 1), f"Lee, Ann no. {i} called", CITIES[city], "" if i % 7 == 3 else str(price),
            str(rng.integers(1, 5000)), str(when), ["false", "true"][rng.integers(2)],
            ["no", "yes"][int(bought)],
        ])  # fmt: skip
    return rows


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def write(path, rows, **dialect):
    Path(path).write_bytes(as_csv(rows, **dialect).encode())
    return path


def changed(rows, column, change):
    j = HEADER.index(column)
    return [[*row[:j], change(row[j]), *row[j + 1 :]] for row in rows]


def resealed(path, change):
    """The file with its document changed, under a true checksum."""
    line, _, body = path.read_bytes().partition(b"\n")
    arrays = safetensors.load(body)
    document = json.loads(arrays["document"].tobytes())
    change(document["model"]["object"])
    body = safetensors.save(arrays | {"document": np.frombuffer(json.dumps(document).encode(), np.uint8)})
    path.write_bytes(line.rpartition(b" ")[0] + b" " + hashlib.sha256(body).hexdigest().encode() + b"\n" + body)
    return path


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def thalweg(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main(list(map(str, arguments)))
    out.seek(0)
    lines = err.getvalue().splitlines(keepends=True)
    return Outcome(status, out.read(), "".join(line for line in lines if "compiling kernels" not in line))


def fit(*arguments):
    outcome = thalweg("fit", *arguments, "--json")
    assert outcome.status == 0, outcome.err or outcome.out
    return json.loads(outcome.out)


def predict(*arguments):
    outcome = thalweg("predict", *arguments)
    assert outcome.status == 0, outcome.err
    return list(csv.reader(io.StringIO(outcome.out)))


def probabilities(*arguments):
    return np.array([row[1:] for row in predict(*arguments, "--probabilities")[1:]], float)


def refusal(*arguments):
    """The one line of a command that must fail."""
    outcome = thalweg(*arguments)
    assert outcome.status in (1, 2), outcome.out
    assert outcome.err.count("\n") == 1
    assert "THALWEG_TRACEBACK" not in outcome.err  # that marks an error which nobody foresaw
    return outcome.err
