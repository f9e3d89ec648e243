"""The network estimators at their defaults, beside scikit-learn and PyTorch.

    python benchmarks/networks.py DATA tables
    python benchmarks/networks.py DATA images --epochs 3 10 --torch-epochs 5 7 10 14 20

DATA is a folder of .npz files with X and y, and perhaps X_test and y_test; without those, a fifth of the rows
is held out. thalweg is timed from raw arrays, its scaling included. Imports are not timed.
"""

import argparse
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import thalweg as tw

TABLES = {"california": "regression", "adult_raw": "classes", "covtype_15k": "classes"}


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
    parser.add_argument("part", choices=["tables", "images"])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--epochs", type=int, nargs="*", default=[3, 10])
    parser.add_argument("--torch-epochs", type=int, nargs="*", default=[5, 7, 10, 14, 20])
    parser.add_argument("--rates", type=float, nargs="+", default=[1e-3, 3e-3, 1e-2])
    parser.add_argument("--batch", type=int, default=128, help="PyTorch's")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    X = np.random.default_rng(0).normal(size=(100, 2000))
    tw.MLPClassifier(batch_size=1, max_iter=3).fit(X, X[:, 0] > 0)  # large enough to load the fused update
    {"tables": tables, "images": images}[options.part](options)


if __name__ == "__main__":
    main()
