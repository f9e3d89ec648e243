"""Where a command may write, and its progress bar."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import IO

from thalweg.cli.arguments import UsageError
from thalweg.core.progress import progress_bar
from thalweg.core.writing import replacing
from thalweg.model_file.file import is_model_file

Show = Callable[[float, str], None]
STANDARD_OUTPUT = ("-", "/dev/stdout")
PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# A model may have any name but one that promises a table, a picture, an archive or another program's model.
NOT_MODELS = (
    *(".csv", ".tsv", ".txt", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".html", ".parquet", ".pq", ".xls", ".xlsx"),
    *PICTURES,
    *(".gz", ".bz2", ".xz", ".zst", ".zip", ".tar"),
    *(".pkl", ".pickle", ".joblib", ".npy", ".npz", ".onnx", ".pmml", ".pt", ".pth", ".h5", ".rds", ".safetensors"),
)


def progress(title: str, wanted: bool = True) -> AbstractContextManager[Show]:
    return progress_bar(wanted and sys.stderr.isatty(), title)


@dataclass
class Output:
    """A place to write to. Making one refuses, before any work, a place that cannot or should not be written."""

    name: str
    others: Sequence[Path]  # the command's other files, which not even --force may replace
    force: bool
    replaces_models: bool = False

    def __post_init__(self) -> None:
        if not self.standard:
            self._check_place()
            self._check_free()

    def __str__(self) -> str:
        return "standard output" if self.standard else self.name

    @property
    def standard(self) -> bool:
        return self.name in STANDARD_OUTPUT

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @property
    def occupied(self) -> bool:
        """Whether writing would lose something. A pipe, a device or an empty file has nothing to lose."""
        path = Path(self.name)
        return not self.standard and path.is_file() and path.stat().st_size > 0

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.standard:
            yield sys.stdout.buffer
            return
        with replacing(self.name) as file:
            yield file
            self._check_free()  # a file may have come while the command worked

    def _check_place(self) -> None:
        path = Path(self.name)
        if path.is_dir() or self.name.endswith(("/", os.sep)):
            raise ValueError(f"{self} is a folder. Give the name of a file.")
        if any(_same(path, other) for other in self.others):
            raise ValueError(f"{self} is also one of this command's other files, and would be lost. Give another name.")
        if path.exists() and not path.is_file():
            return
        folder = path.resolve().parent
        if not folder.is_dir():
            raise ValueError(f"{self} cannot be written, because the folder {folder} does not exist.")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"{self} cannot be written: permission denied.")

    def _check_free(self) -> None:
        if self.force or not self.occupied or (self.replaces_models and is_model_file(self.name)):
            return
        exists = "exists and is not a model file" if self.replaces_models else "exists"
        raise ValueError(f"{self} {exists}, so it was left alone. Give another name, or --force to replace it.")


def model_output(name: str, others: Sequence[Path], force: bool) -> Output:
    output = Output(name, others, force, replaces_models=True)
    if output.suffix in NOT_MODELS:
        raise UsageError(
            f"A model is saved in thalweg's own format, which is not {output.suffix}. Give a name such as "
            "model.thalweg. 'thalweg show' then writes its coefficients as CSV or JSON."
        )
    _refuse_terminal(output, "A model")
    return output


def picture_output(name: str | None, default: str, others: Sequence[Path], force: bool) -> Output:
    """A picture with no name gets the default one or, if that is taken, the same with a number."""
    if name is None:
        names = chain([f"{default}.png"], (f"{default}-{number}.png" for number in count(2)))
        name = next(each for each in names if force or not os.path.lexists(each))
    if name not in STANDARD_OUTPUT and Path(name).suffix.lower() not in PICTURES:
        raise UsageError(f"The picture's name, {name}, must end in one of {', '.join(PICTURES)}.")
    output = Output(name, others, force)
    _refuse_terminal(output, "A picture")
    return output


def report_stream(*outputs: Output | None) -> IO[str]:
    """The report makes way for a file that goes to standard output."""
    taken = sum(output.standard for output in outputs if output)
    if taken > 1:
        raise UsageError("Only one file can go to standard output.")
    return sys.stderr if taken else sys.stdout


def _refuse_terminal(output: Output, what: str) -> None:
    if output.standard and sys.stdout.isatty():
        raise UsageError(f"{what} is not text, so it cannot go to a terminal. Redirect the output, or name a file.")


def _same(path: Path, other: Path) -> bool:
    return path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other))
