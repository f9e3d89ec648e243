"""`thalweg fit` on a CSV file, end to end, beside pandas and scikit-learn on the same objective.

    python benchmarks/command_line.py DATA_FOLDER [--copies 1 10] [--tasks ridge logistic]

DATA_FOLDER holds flights.npz. Each command is a new process, timed from start to exit, with its peak memory.
The peer's script does the least that reaches the objective: read, standardise, fit once, save. thalweg also
surveys the columns, fits a second time for the held-out score, and proves its gap.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEER = """
import pickle, sys
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X = pd.read_csv(sys.argv[1])
y = X.pop("target")
last = Ridge() if sys.argv[2] == "ridge" else LogisticRegression(solver="newton-cholesky", tol=1e-5)
with open(sys.argv[3], "wb") as file:
    pickle.dump(make_pipeline(StandardScaler(), last).fit(X, y), file)
"""
PEER_OBJECTIVE = """
import pickle, sys
import numpy as np, pandas as pd

X = pd.read_csv(sys.argv[1])
y = X.pop("target").to_numpy()
with open(sys.argv[3], "rb") as file:
    model = pickle.load(file)
if sys.argv[2] == "ridge":
    losses = (model.predict(X) - y) ** 2 / 2
else:
    losses = np.logaddexp(0, (1 - 2 * y) * model.decision_function(X))
print((losses.sum() + np.sum(model[-1].coef_ ** 2) / 2) / len(y))
"""
WRITE = """
import sys
import numpy as np, polars as pl

flights = np.load(sys.argv[4])
y = flights["y"] if sys.argv[2] == "ridge" else (flights["y"] > 15).astype(int)
table = pl.DataFrame(flights["X"], list(flights["feature_names"])).with_columns(target=y)
pl.concat([table] * int(sys.argv[5])).write_csv(sys.argv[1])
"""


def measure(*command: object) -> tuple[float, float, str]:
    """Seconds, peak megabytes and output. This process stays small: a child's peak starts from its own."""
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"A command failed: {command}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024, output


def race(flights: Path, task: str, copies: int, repeats: int, folder: Path) -> None:
    data = folder / "flights.csv"
    arguments = data, task, folder / "peer.pickle"
    measure("-c", WRITE, *arguments, flights, copies)
    ours, theirs = [], []
    for _ in range(repeats):
        ours.append(measure("-m", "thalweg", "fit", data, "-t", "target", "-o", folder / "model", "--json"))
        theirs.append(measure("-c", PEER, *arguments))
    (our_time, our_memory, output), (their_time, their_memory, _) = min(ours), min(theirs)
    report, reached = json.loads(output), float(measure("-c", PEER_OBJECTIVE, *arguments)[2])
    print(
        f"{task}, {report['rows']:,} rows: thalweg {our_time:.2f} s, {our_memory:.0f} MB, "
        f"{report['status']}; peer {their_time:.2f} s, {their_memory:.0f} MB; {their_time / our_time:.2f}x; "
        f"the peer's objective is {reached / report['objective'] - 1:+.1e} from thalweg's",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--tasks", nargs="+", choices=["ridge", "logistic"], default=["ridge", "logistic"])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(f"thalweg --help: {min(measure('-m', 'thalweg', '--help') for _ in range(3))[0]:.3f} s")
    with tempfile.TemporaryDirectory() as scratch:
        for task in args.tasks:
            for copies in args.copies:
                race(args.data / "flights.npz", task, copies, args.repeats, Path(scratch))
