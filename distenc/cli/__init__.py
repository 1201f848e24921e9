"""The command line. Until a command runs, it imports nothing heavier than click."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import click

from distenc.cli import console
from distenc.cli.commands import distenc

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a `distenc` command. If it fails, print one line and raise `SystemExit`.

    It uses the active Spark session or Dask client, if there is one, and leaves it running.

    Parameters
    ----------
    arguments : list of str, optional
        What would follow ``distenc`` in a shell. By default the process's own arguments.

    Examples
    --------
    >>> import distenc.cli
    >>> distenc.cli.main(["--version"])  # doctest: +ELLIPSIS
    distenc, version ...
    """
    listed = sys.argv[1:] if arguments is None else list(map(str, arguments))
    try:
        with console.short_warnings():
            distenc.main(listed or ["--help"], "distenc", standalone_mode=False)
    except Exception as error:
        if "--traceback" in listed:
            raise
        click.echo(f"Error: {console.one_line(error)}", err=True)
        raise SystemExit(2 if isinstance(error, click.UsageError) else 1) from None
