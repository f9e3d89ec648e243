"""The report of a fit: a dictionary for --json, and the same in lines for people."""

from collections import Counter
from collections.abc import Iterator
from math import isfinite
from typing import Any

import numpy as np

from thalweg.files.options import listed, quoted
from thalweg.files.training import Training

PARAMETERS = ("C", "alpha", "l1_ratio", "power", "hidden_layer_sizes")
PLURALS = {"number": "numbers", "category": "categories", "date": "dates"}
LOG_LINK = ("PoissonRegressor", "GammaRegressor", "TweedieRegressor")
# The library's messages name Python's arguments.
FLAGS = {"max_iter": "--max-iter", "max_time": "--max-time", " tol": " --tol", ", or use method='auto'": ""}


def describe_data(training: Training) -> dict[str, Any]:
    encoder = training.encoder
    return {
        "rows": training.rows,
        "data": training.examples.place,
        "precision": encoder.dtype.name,
        "target": encoder.encoding.target.column,
        "task": "regression" if training.labels is None else "classification",
        "task_reason": training.task_reason,
        "classes": training.labels,
        "columns": {feature.column: feature.kind for feature in encoder.features},
        "features": encoder.width,
        "left_out": training.left_out,
        "notes": training.notes,
    }


def describe_fit(estimator: Any) -> dict[str, Any]:
    given = estimator.get_params()
    parameters = {name: given[name] for name in PARAMETERS if name in given}
    for name in ("C", "alpha"):  # chosen by cross-validation
        if hasattr(estimator, f"{name}_"):
            parameters[name] = float(np.ravel(getattr(estimator, f"{name}_"))[0])
    return {
        "model": getattr(estimator, "name", type(estimator).__name__),
        "parameters": parameters,
        "status": str(estimator.status_),
        "message": estimator.message_,
        "objective": float(estimator.loss_ if hasattr(estimator, "loss_") else estimator.objective_),
        "gap": float(estimator.gap_),
        "iterations": int(np.max(estimator.n_iter_)),
    }


def data_lines(report: dict[str, Any]) -> Iterator[str]:
    kinds = Counter(report["columns"].values())
    used = ", ".join(f"{count:,} {PLURALS[kind] if count > 1 else kind}" for kind, count in kinds.items())
    columns = f"{used} as {report['features']:,} features" if used else f"{report['features']:,} features"
    single = ", in float32" * (report["precision"] == "float32")
    yield line("Data", f"{report['rows']:,} rows, {report['data']}; {columns}{single}")
    yield line("Task", f"{report['task']} of {quoted(report['target'])} ({report['task_reason']})")
    if report["classes"]:
        yield line("Classes", listed(report["classes"]))
    for reason in dict.fromkeys(report["left_out"].values()):
        names = [name for name, own in report["left_out"].items() if own == reason]
        yield line("Left out", f"{listed(names, 20)} ({reason})")
    yield from (line("Note", note) for note in report["notes"])


def report_lines(report: dict[str, Any]) -> Iterator[str]:
    yield from data_lines(report)
    parameters = ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in report["parameters"].items()
        if value or name != "l1_ratio"
    )
    yield line("Model", f"{report['model']}({parameters})")
    yield line("Status", _status_text(report))
    proof = f"proven within {report['gap']:.1e} of the optimum" if isfinite(report["gap"]) else "with no proven gap"
    yield line("Objective", f"{report['objective']:.10g}, {proof}")
    if report["held_out"]:
        yield line("Held out", _held_out_text(report["held_out"]))
    yield from _effect_lines(report)
    yield ""
    yield line("Saved", report["out"] or "nothing; give --out MODEL to keep the model")
    if report["plot"]:
        yield line("Picture", report["plot"])


def line(label: str, text: str) -> str:
    return f"{label:<10} {text}"


def _status_text(report: dict[str, Any]) -> str:
    count, time = report["iterations"], f"{report['seconds']:.2f} s in all"
    steps = f"{count:,} iteration{'s' * (count != 1)}"
    if not report["converged"]:
        return f"NOT CONVERGED ({report['status']}) after {steps}. {_for_commands(report['message'])}"
    if report["model"].startswith("MLP"):
        return f"trained for {count:,} epochs; {time}"
    return f"{report['status']} after {steps}; {time}"


def _held_out_text(held: dict[str, Any]) -> str:
    if "r2" in held:
        scores = f"R² {held['r2']:.4f}, RMSE {held['rmse']:.4g}"
    else:
        scores = f"accuracy {held['accuracy']:.1%} (the commonest class: {held['majority_accuracy']:.1%})"
        scores += f", AUC {held['auc']:.3f}" if "auc" in held else ""
    return f"{scores}, on {held['rows']:,} rows unseen by a fit to {held['trained_on']:,} others"


def effects_title(report: dict[str, Any]) -> str:
    classes, target = report["classes"], quoted(report["target"])
    if classes:
        odds = "score" if report["model"] == "LinearSVC" or len(classes) > 2 else "log-odds"
        scale = f"the {odds} of " + (quoted(classes[1]) if len(classes) == 2 else "the class shown")
    elif report["model"] in LOG_LINK and report["parameters"].get("power") != 0:
        scale = f"the logarithm of {target}"
    else:
        scale = target
    return f"Largest effects on {scale}" + ", in a linear approximation" * report["model"].startswith("MLP")


def effect_label(report: dict[str, Any], effect: dict[str, Any]) -> str:
    return effect["term"] + (f"  [{effect['class']}]" if len(report["classes"] or ()) > 2 else "")


def _effect_lines(report: dict[str, Any]) -> Iterator[str]:
    if report["effects"]:
        yield from ("", effects_title(report))
    for effect in report["effects"]:
        yield f"{effect['coefficient']:>+10.4g}  {effect_label(report, effect)}"


def _for_commands(message: str) -> str:
    for argument, flag in FLAGS.items():
        message = message.replace(argument, flag)
    return message
