"""The entry point: it runs a command, and turns whatever happens into a short message and an exit status."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from thalweg.cli.arguments import UsageError, parser
from thalweg.cli.terminal import say

FAILED = 1
MISUSED = 2
NOT_CONVERGED = 3
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None, own_process: bool = False) -> int:
    """Run a command, and return its exit status."""
    try:
        main_parser = parser()
        args = main_parser.parse_args(argv)
        if args.command is None:
            main_parser.print_help()
            return MISUSED
        if own_process and "pandas" not in sys.modules:
            _hide_pandas_from_arrow()
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            converged = import_module(f"thalweg.cli.{args.command}").run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail("interrupted.", INTERRUPTED)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except UsageError as error:
        return _fail(str(error), MISUSED)
    except SystemExit:
        raise
    except BaseException as error:  # a panic in a Rust library is not an Exception
        if os.environ.get("THALWEG_TRACEBACK"):
            raise
        return _fail(_explained(error), FAILED)
    return 0 if converged else NOT_CONVERGED


def run() -> NoReturn:
    """The process's whole life. Collecting and freeing the libraries' objects would take a tenth of it."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own reserves a gigabyte, and is no faster
    gc.set_threshold(200_000)
    sys.setswitchinterval(2e-4)  # the thread that parses needs the interpreter only briefly, but at once
    status = main(own_process=True)
    sys.stderr.flush()
    os._exit(status)


def _hide_pandas_from_arrow() -> None:
    """Arrow looks for pandas once, at its first conversion. Importing it takes longer than a small fit does."""
    import pyarrow

    sys.meta_path.insert(0, finder := _NoPandas())
    pyarrow.array([])
    sys.meta_path.remove(finder)


class _NoPandas:
    def find_spec(self, name: str, *where: Any, **more: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _explained(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory. For fit, a smaller --memory makes the data stream from the disk."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error} (THALWEG_TRACEBACK=1 shows where this came from.)"


def _fail(message: str, status: int) -> int:
    say(f"thalweg: {' '.join(message.splitlines()[:3])}", file=sys.stderr)
    return status


def _show_warning(message: Any, *where: Any, **more: Any) -> None:
    say(f"thalweg: warning: {message}", file=sys.stderr)
