"""The network estimators at their defaults, beside scikit-learn and PyTorch.

    python benchmarks/networks.py DATA tables
    python benchmarks/networks.py - grid [--shapes NAME ...]     # made-up data: equal epochs, and an equal score
    python benchmarks/networks.py DATA images --epochs 3 10 --torch-epochs 5 7 10 14 20

DATA is a folder of .npz files with X and y, and perhaps X_test and y_test; without those, a fifth of the rows
is held out. thalweg is timed from raw arrays, its scaling included. Imports are not timed.
"""

import argparse
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
import scipy.sparse as sp
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import thalweg as tw

TABLES = {"california": "regression", "adult_raw": "classes", "covtype_15k": "classes"}
CLASSIFIERS, REGRESSORS = (tw.MLPClassifier, MLPClassifier), (tw.MLPRegressor, MLPRegressor)
GRID = {  # rows, columns, entries in a row if sparse, classes, type, hidden layers, epochs
    "50x3": (50, 3, None, 0, float, (100,), 200),
    "150x4": (150, 4, None, 3, float, (100,), 200),
    "2000x20": (2000, 20, None, 0, float, (100,), 50),
    "300x5000": (300, 5000, None, 2, float, (100,), 20),
    "20000x50-deep": (20_000, 50, None, 10, np.float32, (128, 128, 128), 5),
    "5000x500-wide": (5000, 500, None, 2, np.float32, (1024,), 5),
    "500000x10": (500_000, 10, None, 0, np.float32, (32,), 2),
    "10000x30000-sparse": (10_000, 30_000, 50, 2, float, (100,), 2),
}


def load(folder, name, dtype):
    data = np.load(folder / f"{name}.npz")
    if "X_test" in data:
        return data["X"].astype(dtype), data["X_test"].astype(dtype), data["y"], data["y_test"]
    order = np.random.default_rng(0).permutation(len(data["y"]))
    return train_test_split(data["X"].astype(dtype)[order], data["y"][order], test_size=0.2, shuffle=False)


def timed(model, X, X_test, y, y_test):
    began = perf_counter()
    model.fit(X, y)
    seconds = perf_counter() - began
    return model.score(X_test, y_test), seconds


def report(name, entrant, score, seconds):
    print(f"{name:14} {entrant:44} score {score:.4f} {seconds:7.2f} s", flush=True)


def tables(options):
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in options.tables:
        data, seed = load(options.data, name, np.float64), options.seed
        if TABLES[name] == "regression":  # on targets in dollars scikit-learn learns little, so it gets them scaled
            ours = tw.MLPRegressor(random_state=seed)
            theirs = TransformedTargetRegressor(MLPRegressor(random_state=seed), transformer=StandardScaler())
        else:
            ours, theirs = tw.MLPClassifier(random_state=seed), MLPClassifier(random_state=seed)
        report(name, "thalweg", *timed(ours, *data))
        report(name, "scikit-learn", *timed(make_pipeline(StandardScaler(), theirs), *data))


def made_up(n, d, entries, classes, dtype):
    """Targets that bend with five directions of X, and 2,000 more rows to score on."""
    rng, rows = np.random.default_rng(0), n + 2000
    if entries:  # a few columns are common, as words are
        columns = (d * rng.random(rows * entries) ** 4).astype(np.int32)
        X = sp.csr_matrix((np.ones(rows * entries), columns, np.arange(rows + 1) * entries), (rows, d))
    else:
        X = (rng.normal(size=(rows, min(d, 20))) @ rng.normal(size=(min(d, 20), d)) / min(d, 20) ** 0.5).astype(dtype)
    z = X @ rng.normal(size=(d, 5))
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    y = (z + np.sin(2 * z)) @ rng.normal(size=(5, classes or 1)) / 3 + rng.normal(0, 0.1, (rows, classes or 1))
    y = y.argmax(axis=1) if classes else y[:, 0].astype(dtype)
    return X[:n], X[n:], y[:n], y[n:]


def grid(options):
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in options.shapes:
        *shape, hidden, epochs = GRID[name]
        data, (ours, theirs) = made_up(*shape), CLASSIFIERS if shape[3] else REGRESSORS
        settings = {"hidden_layer_sizes": hidden, "random_state": options.seed}
        target, peer = timed(theirs(max_iter=epochs, n_iter_no_change=epochs, **settings), *data)
        score, seconds = least = timed(ours(max_iter=epochs, n_iter_no_change=epochs, **settings), *data)
        while (epochs := epochs // 2) and (fewer := timed(ours(max_iter=epochs, **settings), *data))[0] >= target:
            least = fewer
        same = f"{peer / least[1]:5.2f}x" if score >= target else "  none"
        print(
            f"{name:20} same epochs {peer / seconds:5.2f}x  same score {same}  thalweg {score:.3f} in {seconds:.3f} s,"
            f" scikit-learn {target:.3f}",
            flush=True,
        )


def torch_run(X, X_test, y, y_test, epochs, rate, batch, seed):
    import torch

    torch.manual_seed(seed)
    X, X_test = (torch.from_numpy((each - X.mean(axis=0)) / X.std()) for each in (X, X_test))
    y = torch.from_numpy(y).long()
    net = torch.nn.Sequential(torch.nn.Linear(X.shape[1], 256), torch.nn.ReLU(), torch.nn.Linear(256, 10))
    optimizer = torch.optim.AdamW(net.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=epochs * -(-len(y) // batch))
    began = perf_counter()
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(batch):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(net(X.index_select(0, rows)), y[rows]).backward()
            optimizer.step()
            schedule.step()
    seconds = perf_counter() - began
    with torch.no_grad():
        return float(np.mean(net(X_test).argmax(dim=1).numpy() == y_test)), seconds


def images(options):
    name = "fashion_mnist"
    data = load(options.data, name, np.float32)
    for epochs in options.epochs:
        model = tw.MLPClassifier((256,), max_iter=epochs, random_state=options.seed)
        report(name, f"thalweg, {epochs} epochs", *timed(model, *data))
    for epochs in options.torch_epochs:
        for rate in options.rates:
            result = torch_run(*data, epochs, rate, options.batch, options.seed)
            report(name, f"PyTorch, {epochs} epochs, rate {rate:g}, batch {options.batch}", *result)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["tables", "grid", "images"])
    parser.add_argument("--shapes", nargs="+", choices=GRID, default=GRID)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--epochs", type=int, nargs="*", default=[3, 10])
    parser.add_argument("--torch-epochs", type=int, nargs="*", default=[5, 7, 10, 14, 20])
    parser.add_argument("--rates", type=float, nargs="+", default=[1e-3, 3e-3, 1e-2])
    parser.add_argument("--batch", type=int, default=128, help="PyTorch's")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    X = np.random.default_rng(0).normal(size=(100, 2000))
    tw.MLPClassifier(batch_size=1, max_iter=3).fit(X, X[:, 0] > 0)  # large enough to load the fused update
    {"tables": tables, "grid": grid, "images": images}[options.part](options)


if __name__ == "__main__":
    main()
