"""The report of a fit: a dictionary for --json, and the same in lines for people."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import isfinite, nan
from typing import Any

import numpy as np

from thalweg.cli.column_report import column_lines, kinds_text
from thalweg.cli.numbers import counted, number, with_error
from thalweg.cli.saved import converged, is_network, status_of
from thalweg.tables.encode.features import Encoding
from thalweg.tables.options import listed, quoted
from thalweg.tables.training import Training

LABEL_WIDTH = 10
PARAMETERS = ("C", "alpha", "l1_ratio", "power", "hidden_layer_sizes")
POWERS = {"PoissonRegressor": 1.0, "GammaRegressor": 2.0}  # in Tweedie's family
SCORES = {"r2": "R²", "rmse": "RMSE", "d2": "D²", "deviance": "mean deviance", "auc": "AUC", "log_loss": "log-loss"}
CUT_SHORT = "That is fewer epochs than the network gets by default. Raise max_iter, or omit it."
# The library's messages name Python's arguments.
FLAGS = {"max_iter": "--max-iter", "max_time": "--max-time", " tol": " --tol", ", or use method='auto'": ""}


def describe_target(encoding: Encoding) -> dict[str, Any]:
    labels = encoding.target.labels
    return {
        "target": encoding.target.column,
        "task": "regression" if labels is None else "classification",
        "classes": labels,
        **{role: encoding.roles.get(role) for role in ("weights", "offset", "exposure")},
    }


def describe_data(training: Training) -> dict[str, Any]:
    encoder = training.encoder
    return {
        "rows": training.rows,
        "data": training.examples.place,
        "precision": encoder.dtype.name,
        **describe_target(encoder.encoding),
        "task_reason": training.task_reason,
        **{role: encoder.roles.get(role) for role in ("group", "time")},
        "columns": {feature.column: feature.kind for feature in encoder.features},
        "read": training.columns,
        "features": encoder.width,
        "left_out": training.left_out,
        "notes": training.notes,
    }


def describe_model(estimator: Any) -> dict[str, Any]:
    state = vars(estimator)
    parameters = {name: np.asarray(state[name]).tolist() for name in PARAMETERS if name in state}
    for name in ("C", "alpha"):
        if f"{name}_" in state:  # chosen by cross-validation
            parameters[name] = float(np.ravel(state[f"{name}_"])[0])
    return {"model": type(estimator).__name__, "parameters": parameters}


def describe_fit(estimator: Any) -> dict[str, Any]:
    cut_short = is_network(estimator) and estimator.status_ == "max_iter" and not converged(estimator)
    return describe_model(estimator) | {
        "converged": converged(estimator),
        "status": status_of(estimator),
        "message": CUT_SHORT if cut_short else estimator.message_,
        "objective": float(vars(estimator).get("loss_" if is_network(estimator) else "objective_", nan)),
        "gap": float(estimator.gap_),
        "iterations": int(np.max(estimator.n_iter_)),
    }


def deviance_power(report: dict[str, Any]) -> float:
    """The Tweedie power of the model's loss. Above 0, its score is the logarithm of its prediction."""
    return POWERS.get(report["model"]) or report["parameters"].get("power", 0.0)


def data_lines(report: dict[str, Any]) -> Iterator[str]:
    used = kinds_text(Counter(report["columns"].values()))
    features = counted(report["features"], "feature")
    single = ", in float32" if report["precision"] == "float32" else ""
    columns = f"{used} as {features}" if used else features
    yield line("Data", f"{report['rows']:,} rows, {report['data']}; {columns}{single}")
    yield from lines("Columns", column_lines(report["read"]))
    for reason in dict.fromkeys(report["left_out"].values()):
        names = [name for name, own in report["left_out"].items() if own == reason]
        yield line("Left out", f"{listed(names, 20)} ({reason})")
    yield line("Task", f"{report['task']} of {quoted(report['target'])} ({report['task_reason']})")
    if report["classes"]:
        yield line("Classes", listed(report["classes"]))
    yield from (line("Note", note) for note in report["notes"])


def report_lines(report: dict[str, Any]) -> Iterator[str]:
    yield from data_lines(report)
    yield line("Model", model_text(report))
    yield line("Status", _status_text(report))
    proof = f"proven within {report['gap']:.1e} of the optimum" if isfinite(report["gap"]) else "with no proven gap"
    yield line("Objective", f"{report['objective']:.10g}, {proof}")
    if report["held_out"]:
        yield from lines("Held out", [scores_text(report["held_out"]), _split_text(report)])
    yield from _effect_lines(report)
    yield ""
    yield line("Saved", _saved_text(report))
    if report["plot"]:
        yield line("Picture", report["plot"])


def line(label: str, text: str) -> str:
    return f"{label:<{LABEL_WIDTH}} {text}"


def lines(label: str, texts: Iterable[str]) -> Iterator[str]:
    return (line("" if index else label, text) for index, text in enumerate(texts))


def model_text(report: dict[str, Any]) -> str:
    parameters = ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in report["parameters"].items()
        if value or name != "l1_ratio"
    )
    return f"{report['model']}({parameters})"


def status_word(report: dict[str, Any]) -> str:
    return report["status"] if report["converged"] else f"NOT CONVERGED ({report['status']})"


def _status_text(report: dict[str, Any]) -> str:
    ending = f"{status_word(report)} after {counted(report['iterations'], 'iteration')}"
    if not report["converged"]:
        return f"{ending}. {_for_commands(report['message'])}"
    if report["model"].startswith("MLP"):
        ending = f"trained for {counted(report['iterations'], 'epoch')}"
    return f"{ending}; {report['seconds']:.2f} s in all"


def scores_text(found: dict[str, Any]) -> str:
    texts = [f"{title} {with_error(found[key], found[f'{key}_se'])}" for key, title in SCORES.items() if key in found]
    if "accuracy" in found:
        error = f" ± {found['accuracy_se']:.1%}" if isfinite(found["accuracy_se"]) else ""
        texts.insert(
            0, f"accuracy {found['accuracy']:.1%}{error} (the commonest class: {found['majority_accuracy']:.1%})"
        )
    return ", ".join(texts)


def _split_text(report: dict[str, Any]) -> str:
    held = report["held_out"]
    rows = counted(held["rows"], "row")
    several = held["folds"] > 1
    if held["split"] == "time":
        fits = f"from a fit to {held['trained_on']:,}"
        if several:
            fits = f"in {held['folds']} periods, each from a fit to the"
        how = f"on the latest {rows} by {quoted(report['time'])}, {fits} earlier rows"
    else:
        kind = f"in whole groups of {quoted(report['group'])}" if held["split"] == "group" else "stratified"
        fits = f"unseen by a fit to {held['trained_on']:,} others"
        if several:
            fits = f"by {held['folds']}-fold cross-validation"
        how = f"on {rows}, {kind}, {fits}"
    return f"{how}; ± is one standard error"


def _saved_text(report: dict[str, Any]) -> str:
    if report["not_replaced"]:
        return f"nothing: a fit that did not converge replaces {report['not_replaced']} only with --force"
    return report["out"] or "nothing; give --out MODEL to keep the model"


def score_name(report: dict[str, Any]) -> str:
    """What the coefficients add up to."""
    classes = report["classes"]
    target = repr(report["target"]) if report["target"] else "the target"
    if not classes:
        return f"the logarithm of {target}" if deviance_power(report) else target
    if len(classes) > 2:
        return "the score of the class shown"
    return f"the {'score' if report['model'] == 'LinearSVC' else 'log-odds'} of {target} being {quoted(classes[1])}"


def approximation(report: dict[str, Any]) -> str:
    return ", in a linear approximation" if report["model"].startswith("MLP") else ""


def effect_label(report: dict[str, Any], effect: dict[str, Any]) -> str:
    return effect["term"] + (f"  [{effect['class']}]" if len(report["classes"] or ()) > 2 else "")


def _effect_lines(report: dict[str, Any]) -> Iterator[str]:
    if report["effects"]:
        yield from ("", f"Largest effects on {score_name(report)}{approximation(report)}")
    sizes = [number(effect["coefficient"], sign="+") for effect in report["effects"]]
    width = max(map(len, sizes), default=0)
    for size, effect in zip(sizes, report["effects"], strict=True):
        yield f"{size:>{max(width, LABEL_WIDTH)}}  {effect_label(report, effect)}"


def _for_commands(message: str) -> str:
    for argument, flag in FLAGS.items():
        message = message.replace(argument, flag)
    return message
