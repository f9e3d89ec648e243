"""The certificate's property test at length: random problems on every back end, against extended precision.

    python benchmarks/audit.py [FIRST STOP]

It prints each problem whose gap is under the true error or that is falsely converged, then how the rest ended.
An ordinary problem has 60 rows or more, and columns whose largest entries lie between 1e-4 and 1e6.
"""

import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.sparse as sp

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from linear_reference import STORAGES, audit, grouped_case, random_case

from thalweg.data import split
from thalweg.data.devices import to_device

DEFAULT_COMPILED_FROM = split.COMPILED_FROM


def back_end(seed: int):
    """Its name, the conversion of X, and whether kernels run. The slow ones get a smaller share."""
    draw = seed // 8 % 500
    if draw == 0:
        import dask.array

        return "dask", lambda X: dask.array.from_array(X, chunks=(len(X) // 2, -1)), False
    if draw <= 10:
        import array_api_strict
        import torch

        choices = {
            "array-api-strict": array_api_strict.asarray,
            "torch": torch.asarray,
            "torch sparse": lambda X: to_device(sp.csr_array(X), torch.device("cpu")),
        }
        return *list(choices.items())[draw % 3], False
    if draw <= 160:
        name, convert = list(STORAGES.items())[draw % 3]
        return f"kernels, {name}", convert, True
    return "numpy", np.asarray, False


def case_of(seed: int):
    """One in eleven is a probit model, and one in eleven has a group penalty."""
    if seed % 11 == 0:
        return grouped_case(seed)
    return random_case(seed, loss="probit" if seed % 11 == 1 else None)


def run(seeds: range, ends: Counter) -> None:
    for seed in seeds:
        case, (name, convert, compiled) = case_of(seed), back_end(seed)
        split.COMPILED_FROM = 0 if compiled else DEFAULT_COMPILED_FROM
        try:
            with warnings.catch_warnings(action="error"):
                status = str(audit(case, convert, stops=(seed // 8 % 7,)).status)
        except Exception as error:
            status = "FAULT"
            print(f"seed {seed} on {name}: {error!r}", flush=True)
        scales = np.abs(case.X).max(axis=0)
        extreme = np.any((scales > 1e6) | ((scales > 0) & (scales < 1e-4)))
        kind = "under 60 rows" if len(case.y) < 60 else "extreme scales" if extreme else "ordinary"
        if kind == "ordinary" and status in ("stalled", "max_iter"):
            print(f"seed {seed} on {name}: ordinary, and {status}", flush=True)
        ends[kind, status] += 1


if __name__ == "__main__":
    ends: Counter = Counter()
    run(range(*map(int, sys.argv[1:] or [100_000])), ends)
    for (kind, status), count in sorted(ends.items()):
        print(f"{kind:16} {status:12} {count:7,}")
    sys.exit(any(status == "FAULT" for _, status in ends))
