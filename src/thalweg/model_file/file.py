"""The model file. docs/model-file.md gives the format."""

import hashlib
import json
import re
from collections.abc import Callable
from copy import copy
from os import PathLike
from typing import IO, Any

import numpy as np
from safetensors import numpy as safetensors

from thalweg.core.release import RELEASE
from thalweg.core.writing import replacing
from thalweg.model_file.classes import Unknown, is_estimator, is_table_model
from thalweg.model_file.plain import Described, Reader, Writer

VERSION = 2
MAGIC = b"thalweg-model "
FIRST_LINE = re.compile(re.escape(MAGIC) + rb"([1-9]\d{0,5}) (.*)", re.DOTALL)


def save(model: Any, path: str | PathLike[str] | IO[bytes]) -> None:
    """Write an estimator, or a model that `thalweg fit` made, to a file with no code and no training rows.

    The file appears whole or not at all. Whatever it could not hold raises TypeError, and nothing is written.
    """
    if isinstance(model, str | PathLike):
        raise TypeError("The model comes first: save(model, path).")
    if not (is_estimator(model) or is_table_model(model)):
        raise TypeError(f"save takes one of thalweg's estimators, not a {type(model).__name__}.")
    writer = Writer()
    document = {"release": RELEASE, "model": writer.write(model, "The model")}
    text = np.frombuffer(json.dumps(document, allow_nan=False).encode(), np.uint8)
    body = safetensors.save({"document": text, **writer.arrays})
    with replacing(path) as file:
        file.write(MAGIC + b"%d %s" % (VERSION, _seal(body)))
        file.write(body)


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` or `thalweg fit` wrote. A damaged, foreign or newer file raises ValueError."""
    return read_model(path, lambda described: None)


def read_model(path: str | PathLike[str], stand_in: Callable[[Described], Any]) -> Any:
    version, body = _version_and_body(path)
    try:
        arrays = safetensors.load(body)
        model = Reader(arrays, version, stand_in).read(json.loads(arrays["document"].tobytes())["model"])
        _try_out(model)
    except Unknown as error:
        raise ValueError(f"{path} uses {error}, which thalweg {RELEASE} lacks. Upgrade thalweg.") from error
    except Exception as error:
        raise ValueError(f"{path} is damaged: what it holds is not a model ({error}).") from error
    return model


def is_model_file(path: str | PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode() + b"\n"


def _version_and_body(path: str | PathLike[str]) -> tuple[int, bytes]:
    with open(path, "rb", buffering=0) as file:  # a buffer would cost a second copy of the body
        line = file.readline(200)
        if not line or not MAGIC.startswith(line[: len(MAGIC)]):
            raise ValueError(f"{path} is {'not a thalweg model file' if line else 'empty'}.")
        found = FIRST_LINE.fullmatch(line)
        if found and int(found[1]) > VERSION:
            raise ValueError(
                f"{path} is a model file of version {int(found[1])}, and thalweg {RELEASE} reads up to "
                f"version {VERSION}. Upgrade thalweg."
            )
        body = file.readall()
    if not found or found[2] != _seal(body):
        raise ValueError(f"{path} is damaged: it was cut short or changed. Copy it again, or fit again.")
    return int(found[1]), body


def _try_out(model: Any) -> None:
    """A file with a true checksum may still have been written wrongly. Its parts must fit together."""
    estimator = model
    if is_table_model(model):
        model.check()
        estimator = model.estimator
    if not is_estimator(estimator):
        raise TypeError(f"it is a {type(estimator).__name__}")
    if (d := vars(estimator).get("n_features_in_")) is None:  # it has not been fitted
        return
    first = estimator.coef_.T if "coef_" in vars(estimator) else estimator.coefs_[0]
    if first.shape[0] != d:
        raise ValueError("its columns and its coefficients differ in number")
    plain = copy(estimator)  # which asks for no names and no offset
    vars(plain).pop("feature_names_in_", None)
    vars(plain).pop("needs_offset_", None)
    with np.errstate(all="ignore"):
        plain.predict(np.zeros((1, d)))
