"""The commands, end to end, beside the scripts that a user would write with pandas or Polars and scikit-learn.

    python benchmarks/command_line.py [WORD ...] [--repeats 3] [--scale 1] [--folder FOLDER]

Only the tables whose names hold one of the words are run, and `others` times the rest; `taskset -c 0` in front gives
one core. The tables are made up, and kept if there is a folder.

Each command is a new process, timed from start to exit, with its peak memory. The peer does the least that reaches
the same objective: read, encode, fit once with the solver that suits the shape, and save. thalweg also surveys the
columns, fits again for the held-out score (five times, on a small table), and proves its gap.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    file: str
    rows: int
    numbers: int
    solver: str  # scikit-learn's, or "ridge"
    categories: int = 0
    levels: int = 0


CASES = {
    "tiny": Case("csv", 100, 5, "lbfgs"),
    "medium": Case("csv", 100_000, 20, "lbfgs"),
    "tall": Case("csv", 2_000_000, 20, "newton-cholesky"),
    "tall-ridge": Case("csv", 2_000_000, 20, "ridge"),
    "wide": Case("csv", 1000, 5000, "lbfgs"),
    "few-levels": Case("csv", 300_000, 3, "lbfgs", 20, 10),
    "many-levels": Case("csv", 300_000, 3, "newton-cg", 10, 5000),
    "wide-text": Case("csv", 2000, 3, "newton-cg", 500, 4),
    "parquet": Case("parquet", 2_000_000, 20, "newton-cholesky"),
    "libsvm": Case("svm", 100_000, 50_000, "liblinear"),
}


def write(case: Case, path: str) -> None:
    import numpy as np
    import polars as pl
    import scipy.sparse as sp
    from sklearn.datasets import dump_svmlight_file

    rng, n = np.random.default_rng(0), case.rows
    if case.file == "svm":
        X = sp.random_array((n, case.numbers), density=40 / case.numbers, format="csr", rng=rng)
        X.data = X.data.round(4)
        return dump_svmlight_file(X, X @ rng.normal(size=case.numbers) + rng.logistic(size=n) > 0, path)
    X = (rng.normal(size=(n, case.numbers)) + rng.normal(size=(n, 1))).round(3)
    table, score = pl.DataFrame(X), X @ rng.normal(size=case.numbers) / case.numbers**0.5 + rng.logistic(size=n)
    for j in range(case.categories):
        codes = (case.levels * rng.random(n) ** 3).astype(int)
        table = table.with_columns(pl.Series(f"kind_{j}", [f"Name of level {k}" for k in range(case.levels)])[codes])
        score += rng.normal(size=case.levels)[codes] / 2
    table = table.with_columns(target=score.round(3) if case.solver == "ridge" else 1 * (score > 0))
    return getattr(table, f"write_{case.file}")(path)


def peer_read(case: Case, library: str, path: str) -> tuple:
    if case.file == "svm":
        from sklearn.datasets import load_svmlight_file

        X, y = load_svmlight_file(path)
        X.indices, X.indptr = X.indices.astype("int32"), X.indptr.astype("int32")
        return X, y
    table = getattr(__import__(library), f"read_{case.file}")(path)
    return table[list(table.columns[:-1])], table["target"].to_numpy()


def peer_fit(case: Case, library: str, path: str, saved: str) -> None:
    import joblib
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    steps = [] if case.file == "svm" else [StandardScaler()]
    if case.categories:
        kinds = OneHotEncoder(handle_unknown="ignore"), slice(case.numbers, None)
        steps = [make_column_transformer(kinds, remainder=steps[0], sparse_threshold=1)]
    last = Ridge() if case.solver == "ridge" else LogisticRegression(solver=case.solver, tol=1e-5, max_iter=1000)
    joblib.dump(make_pipeline(*steps, last).fit(*peer_read(case, library, path)), saved)


def peer_predict(case: Case, library: str, path: str, saved: str) -> None:
    import joblib

    table = __import__(library).DataFrame({"prediction": joblib.load(saved).predict(peer_read(case, library, path)[0])})
    table.write_csv(f"{saved}.csv") if library == "polars" else table.to_csv(f"{saved}.csv", index=False)


def save_and_load(case: Case, folder: str) -> None:
    import joblib
    import numpy as np

    import thalweg as tw

    model, ours, theirs = tw.Ridge().fit(np.eye(3), [0, 1, 2]), f"{folder}/ours", f"{folder}/theirs"
    steps = {
        "save": (lambda: tw.save(model, ours), lambda: joblib.dump(model, theirs)),
        "load": (lambda: tw.load(ours), lambda: joblib.load(theirs)),
    }
    for size in (30, 1_000_000):
        model.coef_, model.n_features_in_ = np.random.default_rng(0).normal(size=size), size
        for name, pair in steps.items():
            own, peer = (1e3 * min(timeit.repeat(each, number=1, repeat=9)) for each in pair)
            print(f"{name} {size:,} coefficients: {own:.2f} ms | joblib {peer:.2f} ms {peer / own:.2f}x")


def measure(*command: object) -> tuple[float, float, str]:
    """Seconds, peak megabytes and output. This process stays small: a child's peak starts from its own."""
    began, pipes = time.perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, *map(str, command)], **pipes) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed: {output}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024, output


def race(name: str, case: Case, folder: Path, args: argparse.Namespace) -> None:
    def afresh(*command: object) -> tuple[float, float, str]:
        out.unlink(missing_ok=True)  # predictions replace no file
        return measure(*command)

    def best(*command: object) -> tuple[float, float, str]:
        return min(afresh(*command) for _ in range(args.repeats))

    data, model, out = folder / f"{name}-{case.rows}.{case.file}", folder / f"{name}.thalweg", folder / "out.csv"
    if not data.exists():
        measure(__file__, "--call", "write", json.dumps(case), data)
    ours = {"fit": (data, "-t", "target", "-o", model), "predict": (model, data, "-o", out)}
    for command, arguments in ours.items():
        seconds, memory, _ = best("-m", "thalweg", command, *arguments)
        line = f"{name:12} {command:8} {seconds:6.2f} s {memory:5.0f} MB"
        for library in args.peers:
            theirs = best(__file__, "--call", f"peer_{command}", json.dumps(case), library, data, folder / library)
            line += f" | {library} {theirs[0]:6.2f} s {theirs[1]:5.0f} MB {theirs[0] / seconds:5.2f}x"
        print(line, flush=True)


def others(folder: Path, repeats: int) -> None:
    """What has no table to vary: the commands that have no peer, and the model file."""
    case, data, picture = CASES["tiny"]._replace(rows=1000), folder / "race.csv", folder / "race.png"
    measure(__file__, "--call", "write", json.dumps(case), data)
    for command in (["--help"], ["demo", "-fo", picture], ["compare", data, "-t", "target", "-fo", picture]):
        print(f"{command[0]:8} {min(measure('-m', 'thalweg', *command) for _ in range(repeats))[0]:.2f} s", flush=True)
    print(measure(__file__, "--call", "save_and_load", json.dumps(case), folder)[2], end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the number of rows")
    parser.add_argument("--peers", nargs="*", default=["polars", "pandas"])
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, case in CASES.items():
            if any(word in name for word in args.words):
                race(name, case._replace(rows=int(case.rows * args.scale)), args.folder or Path(scratch), args)
        if any(word in "others" for word in args.words):
            others(Path(scratch), args.repeats)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:  # a step that needs a process of its own
        globals()[sys.argv[2]](Case(*json.loads(sys.argv[3])), *sys.argv[4:])
    else:
        main()
