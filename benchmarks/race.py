"""Time solvers to a relative suboptimality of 1e-6, side by side.

    python benchmarks/race.py FOLDER [CASE ...]    real data, against each case's fastest known peer
    python benchmarks/race.py --grid [CASE ...]    made-up data of many shapes, against the likely peers

FOLDER holds NAME.npz data sets and a cases.json; docs/performance.md describes them. `--all` races every peer.
A peer is given the loosest tolerance that reaches the target, and the better of one BLAS thread and all of
them. thalweg runs at its defaults, and must also prove that it got there. Each entrant has a process of its
own, and a warm-up fit.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from pathlib import Path
from statistics import geometric_mean, median

import race_cases
from race_entrants import ENTRANTS, PEERS, Fit, estimator
from threadpoolctl import threadpool_limits

TARGET = 1e-6
LADDER = [10 ** (-k / 2) for k in range(2, 27)]


def seconds(fit: Fit, blas_threads: int | None, most: int, budget: float) -> float:
    """The median of up to `most` fits, or of as many as fill the budget."""
    times: list[float] = []
    with threadpool_limits(blas_threads, user_api="blas"):
        while len(times) < most and sum(times) < budget:
            start = time.perf_counter()
            fit()
            times.append(time.perf_counter() - start)
    return median(times)


def measure(folder: str, name: str, entrant: str, tol: float, optimum: float) -> None:
    """Walk down the tolerances until one reaches the target, and print its time."""
    warnings.simplefilter("ignore")
    case, ours = (race_cases.load(Path(folder), name) if folder else race_cases.made_up(name), entrant == "thalweg")
    if ours and not optimum:  # a fit proven to 1e-9 stands in for the optimum
        exact = estimator("thalweg", case).set_params(tol=1e-9).fit(case.X, case.y)
        optimum = case.objective(exact.coef_, exact.intercept_)
    for each in [1.0] if ours else [each for each in LADDER[:: 1 if folder else 2] if each <= tol * 1.05]:
        if not (fit := ENTRANTS[entrant](case, each)):
            return
        start = time.perf_counter()
        coef, intercept, *gap = fit()
        first, error = time.perf_counter() - start, case.objective(coef, intercept) / optimum - 1
        if error <= TARGET and (not ours or error - 1e-9 <= gap[0] / optimum <= 1.001 * TARGET):
            print("\nRESULT", json.dumps([first, optimum]), flush=True)
            repeats = (5, 2.0) if folder else (25, 1.0)
            best = min(seconds(fit, threads, *repeats) for threads in ([None] if ours else [1, None]))
            print("\nRESULT", json.dumps([best, optimum]), flush=True)
            return


def run(limit: float, *job: object) -> list[float] | None:
    """The entrant's time and the optimum, or None if it did not reach the target within `limit` seconds."""
    try:
        output = subprocess.run(
            [sys.executable, __file__, "--job", json.dumps(job)], capture_output=True, timeout=limit
        ).stdout
    except subprocess.TimeoutExpired as late:
        output = late.stdout or b""
    rows = [line[7:] for line in output.decode().splitlines() if line.startswith("RESULT ")]
    return json.loads(rows[-1]) if rows else None


def likely_peers(name: str) -> dict[str, float]:
    n, d, loss, options = race_cases.GRID[name]
    if options.get("l1_ratio"):
        names = ["sklearn-default" if loss == "squared" else "liblinear-multicore", "skglm"]
    elif loss == "squared":
        names = ["sklearn-default"]
    elif loss == "hinge":
        names = ["sklearn-default", "liblinear-multicore"]
    elif options.get("stored"):
        names = ["liblinear-multicore", "sklearn-newton-cg"]
    elif d * options.get("classes", 1) > 1000:
        names = ["sklearn-newton-cg", "sklearn-default"]
    else:
        names = ["sklearn-newton-cholesky", "glum" if n > 100_000 else "sklearn-default"]
    return dict.fromkeys(names, 1e-2)


def race(folder: str, name: str, everyone: bool, limit: float) -> float | None:
    spec = race_cases.specs(Path(folder))[name] if folder else {"fastest": likely_peers(name), "optimum": 0}
    if not (ours := run(600, folder, name, "thalweg", 1.0, spec["optimum"])):
        sys.exit(f"{name}: thalweg missed the target, or did not prove it")
    field = dict.fromkeys(PEERS, 1.0) if everyone else spec["fastest"]
    times = {who: row[0] for who, tol in field.items() if (row := run(limit, folder, name, who, tol, ours[1]))}
    if not times:
        print(f"{name:26} {ours[0]:9.4f} s   no peer reached the target in {limit:.0f} s", flush=True)
        return None
    fastest = min(times, key=times.get)
    print(f"{name:26} {ours[0]:9.4f} s {times[fastest] / ours[0]:6.2f}x   {fastest} {times[fastest]:.4f} s", flush=True)
    return times[fastest] / ours[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="FOLDER | CASE")
    parser.add_argument("--grid", action="store_true")
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--limit", type=float, default=300, help="seconds for each peer on each case")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        return measure(*args.job)
    if not (args.grid or args.names):
        parser.error("name the data folder, or pass --grid")
    folder = "" if args.grid else args.names.pop(0)
    names = args.names or (race_cases.specs(Path(folder)) if folder else race_cases.GRID)
    if ratios := [ratio for name in names if (ratio := race(folder, name, args.all, args.limit))]:
        print(f"geometric mean {geometric_mean(ratios):.2f}x the fastest peer; worst {min(ratios):.2f}x")
    return None


if __name__ == "__main__":
    main()
