"""Run a job to each change that it makes on disk, crash it there, and check what is left and what a rerun does.

This is a script because it forks, and because an audit hook cannot be removed.
"""

import errno
import itertools
import json
import math
import os
import resource
import shutil
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import deltalake  # noqa: F401  so that no child has to load it
import pyarrow.csv

import distenc
from distenc.cli import main
from distenc.storage.model_folders import ModelFolder
from tests.support.commands import STRICT, day, files_with, read, tree, write


class Job(NamedTuple):
    line: str
    #: Each is the model's batches, its categories' labelled rows, and the output's values. None is absent.
    before: tuple
    after: tuple
    model: str = "m"
    output: str = "fresh"


FIRST = (["0"], [2], None)
JOBS = {
    "fit": Job(
        f"fit 1.parquet --model new {STRICT} --output fresh --report report",
        (None, None, None), ([], [2], [1, 1]), model="new",
    ),
    "refit": Job(
        f"fit 1.parquet --model m {STRICT} --output out --overwrite", (["0"], [2], [1]), ([], [2], [1, 1]), output="out"
    ),
    "update": Job(
        "update 1.parquet --model m --batch-id 1 --output fresh --keep-versions 2 --keep-batches 1 --prune-below 1",
        FIRST, (["0", "1"], [4], [1 / 3] * 2),
    ),
    "replace": Job("update 1.parquet --model m --batch-id 0 --replace --output fresh", FIRST, (["0"], [3], [0.5] * 2)),
    "transform": Job(
        "transform 1.parquet --model m --output fresh.csv", FIRST, (["0"], [2], [1 / 3] * 2), output="fresh.csv"
    ),
    "delta": Job(
        "update 1.parquet --model m --batch-id 1 --output table --output-format delta --keep-batches 0",
        FIRST, (["0", "1"], [4], [1 / 3] * 2), output="table",
    ),
    "rollback": Job("rollback m --before-batch 0", FIRST, ([], [1], None)),
    "forget": Job("forget m --column k --values a", FIRST, (["0"], [], None)),
}  # fmt: skip


def state(job):
    batches = rows = output = None
    if versions := ModelFolder.of(job.model).versions():
        *_, newest = [distenc.load(job.model, version=version) for version in versions]  # every one must open
        batches, rows = newest.batches_, newest.table("k")["count"].tolist()
    if job.output == "table":
        output = committed_values(job.output) or None
    elif Path(job.output).exists():
        output = (pyarrow.csv.read_csv if "csv" in job.output else read)(job.output)["k_te"].to_pylist()
    return batches, rows, output


def committed_values(table):
    """A Delta table's outputs. Once deltalake has run in this process, it refuses to run in a child."""
    files = set()
    for commit in sorted(Path(table).glob("_delta_log/*.json")):
        for action in map(json.loads, commit.read_text().splitlines()):
            files |= {action["add"]["path"]} if "add" in action else set()
            files -= {action["remove"]["path"]} if "remove" in action else set()
    return [value for file in files for value in read(f"{table}/{file}")["k_te"].to_pylist()]


def run_again(job):
    """Returns whether the job succeeded."""
    if job.output == "table":
        return run_until(job.line, None, math.inf)
    try:
        main(job.line.split())
    except SystemExit:
        return False
    return True


def run_until(line, crash, step):
    """In a child. Returns whether it got through without meeting the step."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    steps, met = itertools.count(), []

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        grows = writes or event in ("os.mkdir", "os.link", "os.rename")
        if (grows or (crash == "kill" and event in ("os.remove", "os.rmdir"))) and next(steps) >= step:
            met.append(event)
            if crash == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if not writes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            resource.setrlimit(resource.RLIMIT_FSIZE, (5, 5))  # this write and all later ones stop part way

    sys.addaudithook(hook)
    try:
        main(line.split())
    except SystemExit:
        os._exit(1)
    os._exit(bool(met))


def check(name, crash):
    job = JOBS[name]
    for step in itertools.count():
        os.chdir(shutil.copytree("start", f"{name}-{crash}-{step}"))
        got_through = run_until(job.line, crash, step)
        *model, output = left = state(job)
        is_as_before = model == list(job.before[:2]) and output in (job.before[2], None, job.after[2])
        assert left == job.after or is_as_before, (name, step, left)
        # Between two renames, the old output lies beside its place.
        assert output or not job.before[2] or list(Path().glob(".out.distenc/*/old/*.parquet")), (name, step)
        if not run_again(job):  # it had done all that it had to
            assert left == job.after, (name, step)
            assert name != "transform" or not [file for file in tree() if "claim" in file], step
        assert state(job) == job.after, (name, step)
        assert name != "forget" or not files_with("m", "a"), step
        os.chdir("..")
        if got_through:
            assert step > 3
            return


if __name__ == "__main__":
    write("start/0.parquet", day(0))
    write("start/1.parquet", day(1))
    os.chdir("start")
    main(f"fit 0.parquet --model m {STRICT} --output out".split())
    main(["update", "0.parquet", "--model", "m", "--batch-id", "0"])
    os.chdir("..")
    for name in JOBS:
        check(name, sys.argv[1])
