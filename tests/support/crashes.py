"""Run a job to each change that it makes on disk, crash it there, and check what is left and what a rerun does.

This is a script because it forks, and because an audit hook cannot be removed.
"""

import errno
import itertools
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import distenc
from distenc.cli import main
from tests.support.commands import STRICT, day, read, tree, write

#: The command, and the labelled rows in the model and the values in `out`, before it and after.
JOBS = {
    "fit": (f"fit 1.parquet --model new {STRICT} --output fresh --report report", (None, None), (2, [1, 1])),
    "refit": (f"fit 1.parquet --model m {STRICT} --output out --overwrite", (1, [1]), (2, [1, 1])),
    "update": ("update 1.parquet --model m --batch-id 1 --output fresh --keep-versions 2", (1, None), (3, [0.5, 0.5])),
    "transform": ("transform 1.parquet --model m --output fresh", (1, None), (1, [0.5, 0.5])),
    "rollback": ("rollback m --before-batch empty", (1, None), (1, None)),
}


def state(line):
    model, output = "new" if "new" in line else "m", "fresh" if "fresh" in line or "rollback" in line else "out"
    rows = distenc.load(model).table("k")["count"].sum() if list(Path(model).glob("manifest-*")) else None
    return rows, read(output)["k_te"].to_pylist() if Path(output).exists() else None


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


def check(job, crash):
    line, before, after = JOBS[job]
    for step in itertools.count():
        os.chdir(shutil.copytree("start", f"{job}-{crash}-{step}"))
        got_through = run_until(line, crash, step)
        rows, output = left = state(line)
        assert left == after or (rows == before[0] and output in (before[1], None, after[1])), (step, left)
        # Between two renames, the old output lies beside its place.
        assert output or not before[1] or list(Path().glob(".out.distenc/*/old/*.parquet")), step
        try:
            main(line.split())
        except SystemExit:  # it had done all that it had to
            assert left == after and not [name for name in tree() if "claim" in name and job == "transform"], step
        assert state(line) == after, step
        assert distenc.load("m").batches_ == {"update": ["empty", "1"], "refit": [], "rollback": []}.get(job, ["empty"])
        os.chdir("..")
        if got_through:
            assert step > 3
            return


if __name__ == "__main__":
    write("start/0.parquet", day(0))
    write("start/1.parquet", day(1))
    write("start/empty.parquet", read("start/0.parquet")[:0])
    os.chdir("start")
    main(f"fit 0.parquet --model m {STRICT} --output out".split())
    main(["update", "empty.parquet", "--model", "m", "--batch-id", "empty"])
    os.chdir("..")
    for job in JOBS:
        check(job, sys.argv[1])
