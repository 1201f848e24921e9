"""What a command says on standard error: progress, warnings and errors, a line each."""

from __future__ import annotations

import re
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from distenc.cli.wording import with_flags
from distenc.errors import DistencError, InvalidTypeError

#: Seconds before a step is first mentioned.
_PATIENCE = 2.0
#: Seconds between mentions in a log.
_LOG_INTERVAL = 30.0
#: In the text of a Spark error, the cause: ours from an executor or from SQL, then Python's, then Java's.
_CAUSES = (
    r"distenc\.errors\.\w+: (.+)",
    r"\[USER_RAISED_EXCEPTION\] (.+?) SQLSTATE",
    r"(?m)^\w+Error: (.+)",
    r"(?m)^(?:Caused by)?: [\w.$]+: (.+)",
)


@contextmanager
def step(doing: str, *, quiet: bool) -> Iterator[None]:
    """Say what is going on, if it takes long."""
    done = threading.Event()
    start = time.monotonic()
    is_terminal = sys.stderr.isatty()

    def mention() -> None:
        wait = _PATIENCE
        while not done.wait(wait):
            line_end = "\r" if is_terminal else "\n"
            click.echo(f"{doing}: {time.monotonic() - start:.0f} s{line_end}", err=True, nl=False)
            wait = 1.0 if is_terminal else _LOG_INTERVAL
        if is_terminal:
            click.echo("\x1b[K", err=True, nl=False)  # clears the line

    thread = threading.Thread(target=None if quiet else mention, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def short_warnings() -> Iterator[None]:
    """Show warnings as lines. Their settings belong to the whole process, so only its main thread changes them."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        click.echo(f"Warning: {with_flags(' '.join(str(message).split()))}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = show
        warnings.filterwarnings("always", module="distenc", category=UserWarning)
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        yield


def one_line(error: BaseException) -> str:
    """An error's cause in one line, in the words of the command line."""
    if isinstance(error, click.Abort):
        return "Interrupted."
    if isinstance(error, click.ClickException):
        text = error.format_message()
    elif isinstance(error, DistencError):
        text = with_flags(str(error))
        if isinstance(error, InvalidTypeError) and "cast" in text.lower() and "--key-types" not in text:
            text += " --key-types NAME=TYPE does that."
    else:
        causes = (matches[-1] for pattern in _CAUSES if (matches := re.findall(pattern, str(error))))
        first_line = str(error).strip().partition("\n")[0]
        text = with_flags(next(causes, f"{type(error).__name__}: {first_line}"))
    return " ".join(map(str.strip, text.splitlines()))
