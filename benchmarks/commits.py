"""Comparing this checkout with another commit in one run. Both run today's benchmark code, without the rivals."""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import results
from benchmarks.results import Row

_CHECKOUT = Path(__file__).resolve().parent.parent


def compare(commit: str, names: Sequence[str], rounds: int) -> Iterator[Row]:
    """A row for each time that the named benchmarks measure. The sides take turns, so that both meet the same load."""
    with tempfile.TemporaryDirectory() as folder:
        other = exported(commit, Path(folder))
        for name in names:
            runs: dict[Path, list[dict[str, float]]] = {other: [], _CHECKOUT: []}
            for turn in range(rounds):
                for root in (_CHECKOUT, other) if turn % 2 else (other, _CHECKOUT):
                    runs[root].append(_times(name, root))
            for job in runs[_CHECKOUT][0]:
                before, now = (statistics.median(times[job] for times in runs[root]) for root in (other, _CHECKOUT))
                yield {"Benchmark": name, "Job": job, f"{commit}, s": before, "Now, s": now, "Ratio": now / before}


def exported(commit: str, folder: Path) -> Path:
    """Fill a folder with a commit's package, and today's benchmarks."""
    archive = subprocess.check_output(["git", "archive", commit, "distenc"], cwd=_CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    (folder / "benchmarks").symlink_to(_CHECKOUT / "benchmarks")
    return folder


def _times(name: str, root: Path) -> dict[str, float]:
    """Run a benchmark on the package in a folder, which any workers import too. Gives each time by what it is of."""
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-m", "benchmarks", name, "--without-rivals", "--output", output]
        subprocess.run(command, cwd=root, env=os.environ | {"PYTHONPATH": str(root)}, stdout=sys.stderr, check=True)
        rows = results.read(name, Path(output))["rows"]
    times: dict[str, float] = {}
    for row in rows:
        title = results.shown(next(iter(row.values())))
        words = [value for value in list(row.values())[1:] if isinstance(value, str)]
        headings = ["Median, s"] if "Median, s" in row else [heading for heading in row if heading.endswith(", s")]
        times |= {", ".join([title, *words, heading.removesuffix(", s")]): row[heading] for heading in headings}
    return times
