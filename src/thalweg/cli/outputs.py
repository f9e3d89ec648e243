"""What a command may write, and its progress bar."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from thalweg.cli.arguments import UsageError
from thalweg.files.model_file import is_model_file
from thalweg.solve.progress import progress_bar

Show = Callable[[float, str], None]
PICTURES = (".png", ".svg", ".pdf", ".jpg")


@contextmanager
def progress(title: str) -> Iterator[Show]:
    with progress_bar(sys.stderr.isatty(), title) as show:
        yield show


def check_output(out: str, inputs: Sequence[Path], model: bool = False) -> None:
    """Refuse, before any work, a path that cannot be written or whose content would be missed."""
    path = Path(out)
    if path.is_dir():
        raise ValueError(f"{out} is a folder. Give the name of a file.")
    if any(path.resolve() == each.resolve() or (path.exists() and path.samefile(each)) for each in inputs):
        raise ValueError(f"{out} is also one of this command's other files, and would be lost. Give another name.")
    if path.exists() and not path.is_file():
        return
    folder = path.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"{out} cannot be written, because the folder {folder} does not exist.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"{out} cannot be written: permission denied.")
    if path.exists() and path.stat().st_size and is_model_file(path) != model:
        kind = "is not a model file" if model else "is a model file"
        raise ValueError(f"{out} exists and {kind}, so it was left alone. Remove it, or give another name.")


def check_picture(out: str, inputs: Sequence[Path]) -> None:
    if Path(out).suffix.lower() not in PICTURES:
        raise UsageError(f"The picture's name, {out}, must end in one of {', '.join(PICTURES)}.")
    check_output(out, inputs)
