"""A benchmark's figures: as JSON in benchmarks/results, and as a Markdown table."""

import datetime
import json
import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

import distenc

#: One row of a table, by the headings of its columns. A heading that ends in ", s" is that of a time.
Row = dict[str, Any]

FOLDER = Path(__file__).resolve().parent / "results"
_LIBRARIES = ("pandas", "pyarrow", "numba", "polars", "dask", "pyspark")


def write(file: Path, rows: Sequence[Row]) -> None:
    """Keep a benchmark's rows, with where and when they were measured."""
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    content = {
        "machine": _machine(),
        "date": datetime.date.today().isoformat(),
        "distenc": distenc.__version__,
        "versions": versions,
        "rows": [{heading: _rounded(value) for heading, value in row.items()} for row in rows],
    }
    file.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def read(name: str, folder: Path = FOLDER) -> dict[str, Any]:
    """What `write` kept of a benchmark."""
    return json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))


def as_table(rows: Sequence[Row], digits: int = 3) -> str:
    """Some rows in Markdown. A float has so many significant digits, and a figure that a row lacks stays blank."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    is_text = [all(isinstance(row.get(heading, ""), str) for row in rows) for heading in headings]
    lines = [f"| {' | '.join(headings)} |", f"|{'|'.join('---' if text else '--:' for text in is_text)}|"]
    lines += [f"| {' | '.join(shown(row.get(heading), digits) for heading in headings)} |" for row in rows]
    return "\n".join(lines)


def shown(value: Any, digits: int = 3) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{value:#.{digits}g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _rounded(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _machine() -> str:
    processor = platform.processor()
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = named[1]
    return f"{processor}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB"
