"""`thalweg.minimize` beside SciPy and torch.optim, with a given gradient unless stated.

python benchmarks/functions.py speed 2 10 100 [--methods auto newton] [--bounded] [--each]   # at the defaults
python benchmarks/functions.py steps 2 1000 100000   # 100 steps of a given size
python benchmarks/functions.py gradients             # what a derived gradient costs, in calls of f
python benchmarks/functions.py nist FOLDER           # NIST's nonlinear regression files (*.dat), no gradient
"""

import argparse
import re
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

import numpy as np
import scipy.optimize
from scipy.special import expit

import thalweg as tw

PEERS = {
    "auto": {"method": "L-BFGS-B"},
    "lbfgs": {"method": "L-BFGS-B"},
    "newton": {"method": "Newton-CG"},
    "trust-region": {"method": "trust-ncg", "hess": "2-point"},
}
STEP, STEPS = 0.01, 100


def problems(size: int) -> dict[str, tuple[Callable, np.ndarray]]:
    """Functions that return their value and gradient, with their starts. `size` is even."""
    rng = np.random.default_rng(0)
    target, weights = rng.normal(size=size), np.geomspace(1, 100, size)

    def valleys(x):
        across, along, grad = x[1::2] - x[::2] ** 2, 1 - x[::2], np.empty_like(x)
        grad[::2], grad[1::2] = -400 * x[::2] * across - 2 * along, 200 * across
        return 100 * (across @ across) + along @ along, grad

    def diagonal(x):
        grad = weights * (x - target)
        return grad @ (x - target) / 2, grad

    def quartic(x):
        square = (r := x - target) * r
        return square @ square / 4 + r @ r / 2, r * (square + 1)

    def denoise(x):
        length, grad = np.sqrt((jump := np.diff(x)) * jump + 0.1), x - target
        value, pull = grad @ grad / 2 + 2 * length.sum(), 2 * jump / length
        grad[:-1] -= pull
        grad[1:] += pull
        return value, grad

    found = {f.__name__: (f, np.zeros(size)) for f in (diagonal, quartic, denoise)}
    found["valleys"] = valleys, np.resize([-1.2, 1.0], size)
    if size <= 1000:
        X = rng.normal(size=(300 + 3 * size, size))
        X *= np.sign(X @ target / size**0.5 + rng.normal(size=len(X)))[:, None]
        bowl = tw.random_quadratic(1000, size)
        Q, best = bowl.Q, bowl.minimiser
        found["logistic"] = (
            lambda w: (np.logaddexp(0, -(z := X @ w)).sum() + w @ w / 2, w - expit(-z) @ X),
            np.zeros(size),
        )
        found["bowl"] = lambda x: ((g := Q @ (x - best)) @ (x - best) / 2, g), bowl.x0
        found["rosenbrock"] = lambda x: (scipy.optimize.rosen(x), scipy.optimize.rosen_der(x)), np.zeros(size)
    return found


def fastest(work: Callable, *args, **options) -> tuple[float, object]:
    """The least time of up to nine runs, or of as many as fit in a tenth of a second, and that run's answer."""
    runs = []
    while len(runs) < 9 and sum(seconds for seconds, _ in runs) < 0.1:
        began = perf_counter()
        answer = work(*args, **options)
        runs.append((perf_counter() - began, answer))
    return min(runs, key=lambda run: run[0])


def race(method: str, f: Callable, x0: np.ndarray, bounded: bool) -> tuple[float, float, str]:
    """The speed-ups to SciPy's final value and of the whole run, and a remark."""
    bounds = scipy.optimize.Bounds(np.full(x0.size, -1.5), 0.8) if bounded else None
    theirs, peer = fastest(scipy.optimize.minimize, f, x0, jac=True, bounds=bounds, **PEERS[method])
    ours, result = fastest(tw.minimize, f, x0, method=method, bounds=bounds)
    reached = np.flatnonzero(result.trace.fun <= peer.fun + 1e-12 * abs(peer.fun) + 1e-20)
    same = result.trace.time[reached[0]] if reached.size else ours
    remark = f"SciPy {theirs:.5f} s, thalweg {ours:.5f} s, lower by {peer.fun - result.fun:.1e}, {result.status}"
    return theirs / same, theirs / ours, remark


def speed(sizes: list[int], methods: list[str], bounded: bool, each: bool) -> None:
    print("Speed-ups: to SciPy's final value, and of the whole run, which goes further and checks its answer.")
    for method, size in product(methods, sizes):
        races = {name: race(method, *case, bounded) for name, case in problems(size + size % 2).items()}
        for name, (same, whole, remark) in races.items() if each else ():
            print(f"    {name:11} same value {same:5.2f}x   whole {whole:5.2f}x   {remark}")
        same, whole, _ = zip(*races.values(), strict=True)
        print(
            f"{method:12} {size:8}   same value {geometric_mean(same):5.2f}x"
            f"   whole {geometric_mean(whole):5.2f}x ({min(whole):.2f} to {max(whole):.2f})",
            flush=True,
        )


def torch_steps(f: Callable, x0: np.ndarray, kind: str, **settings) -> None:
    """PyTorch's optimizer on the same NumPy function, with no copies between the two."""
    import torch

    x = torch.tensor(x0)
    optimizer, shared = getattr(torch.optim, kind)([x], STEP, **settings), x.numpy()
    for _ in range(STEPS):
        x.grad = torch.from_numpy(f(shared)[1])
        optimizer.step()


def proximal_steps(f: Callable, x: np.ndarray) -> None:
    def inner(v, center):
        value, grad = f(v)
        return value + (v - center) @ (v - center) / (2 * STEP), grad + (v - center) / STEP

    for _ in range(STEPS):
        x = scipy.optimize.minimize(inner, x, (x,), "L-BFGS-B", jac=True, options={"ftol": 0, "gtol": 1e-12}).x


def steps(sizes: list[int]) -> None:
    entrants = {
        "gd": (tw.GradientDescent(STEP), partial(torch_steps, kind="SGD")),
        "heavy-ball": (tw.HeavyBall(STEP, 0.9), partial(torch_steps, kind="SGD", momentum=0.9)),
        "nesterov": (tw.Nesterov(STEP, 0.9), partial(torch_steps, kind="SGD", momentum=0.9, nesterov=True)),
        "adagrad": (tw.AdaGrad(STEP), partial(torch_steps, kind="Adagrad")),
        "rmsprop": (tw.RMSProp(STEP), partial(torch_steps, kind="RMSprop")),
        "adam": (tw.Adam(STEP), partial(torch_steps, kind="Adam")),
        "implicit": (tw.Implicit(STEP), proximal_steps),
    }
    torch_steps(*problems(2)["denoise"], "Adam")  # imports
    print("Speed-ups of `iterate`, and of `minimize`, which also takes f at each iterate and judges the last.")
    for size, (name, (method, peer)) in product(sizes, entrants.items()):
        if name == "implicit" and size > 10_000:  # SciPy would take a minute
            continue
        f, x0 = problems(size + size % 2)["denoise"]
        theirs = fastest(peer, f, x0)[0]
        bare = fastest(lambda: deque(islice(tw.iterate(f, x0, method=method), STEPS), 1))[0]  # noqa: B023
        whole = fastest(tw.minimize, f, x0, method=method, max_iter=STEPS, tol=0)[0]
        print(
            f"{name:12} {size:8}  peer {theirs:.4f} s  iterate {theirs / bare:5.2f}x  minimize {theirs / whole:5.2f}x"
        )


def gradients(size: int) -> None:
    x = np.random.default_rng(0).normal(size=size)
    functions = {
        "dot": lambda x: np.dot(x, x),
        "diff": lambda x: np.sum(np.diff(x) ** 2),
        "where": lambda x: np.sum(np.where(x > 0, x**2, -x)),
        "norm": lambda x: np.linalg.norm(x),
    }
    for name, f in functions.items():
        problem = tw.Function(f)
        ratio = fastest(problem.observe, x)[0] / fastest(f, x)[0]
        print(f"{name:6} value and gradient cost {ratio:4.1f} calls of f ({problem.derivatives})")


def read_nist(path: Path) -> tuple[Callable, np.ndarray, float]:
    """The sum of squares as a function of the parameters, the two starts, and the certified least value."""
    text = path.read_text()
    response, formula = re.search(r"^ *(y|log\[y\]) += ([\s\w.+*/()\[\]-]+?)\+ +e *$", text, re.MULTILINE).groups()
    formula = " ".join(formula.replace("[", "(").replace("]", ")").split())
    code = compile(formula, path.name, "eval")
    y, *columns = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:], unpack=True)
    names = {name: getattr(np, name) for name in ("exp", "sin", "cos", "arctan", "pi")}
    names |= {"x": columns[0], "x1": columns[0], "x2": columns[-1]}
    if unknown := [name for name in code.co_names if name not in names and not re.fullmatch(r"b\d", name)]:
        raise ValueError(f"{path.name}: the model uses {unknown}, which is no part of NIST's notation.")
    y = y if response == "y" else np.log(y)

    def squares(b):
        parameters = {f"b{i + 1}": b[i] for i in range(len(b))}
        return np.sum((eval(code, {"__builtins__": {}}, names | parameters) - y) ** 2)

    starts = np.array(re.findall(r"^ *b\d += +(\S+) +(\S+)", text, re.MULTILINE), dtype=float).T
    return squares, starts, float(re.search(r"Residual Sum of Squares: +(\S+)", text)[1])


def nist(folder: Path) -> None:
    solved, runs = {"thalweg": 0, "L-BFGS-B": 0}, 0
    for path in sorted(folder.glob("*.dat")):
        f, starts, certified = read_nist(path)
        for start in starts:
            runs += 1
            with np.errstate(all="ignore"):
                ends = tw.minimize(f, start).fun, scipy.optimize.minimize(f, start, method="L-BFGS-B").fun
            for name, value in zip(solved, ends, strict=True):
                solved[name] += bool(value <= 1.0001 * certified + 1e-18)
    print(f"Of {runs} runs, these reach the certified sum of squares to four digits: {solved}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("speed")
    command.add_argument("sizes", nargs="+", type=int)
    command.add_argument("--methods", nargs="+", choices=PEERS, default=["auto"])
    command.add_argument("--bounded", action="store_true", help="for auto and lbfgs")
    command.add_argument("--each", action="store_true", help="a line for each problem")
    command.set_defaults(run=lambda args: speed(args.sizes, args.methods, args.bounded, args.each))
    command = commands.add_parser("steps")
    command.add_argument("sizes", nargs="+", type=int)
    command.set_defaults(run=lambda args: steps(args.sizes))
    commands.add_parser("gradients").set_defaults(run=lambda args: gradients(100_000))
    command = commands.add_parser("nist")
    command.add_argument("folder", type=Path)
    command.set_defaults(run=lambda args: nist(args.folder))
    arguments = parser.parse_args()
    arguments.run(arguments)
