"""Run benchmarks, each in a process of its own. Their figures are printed, and kept in benchmarks/results."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import commits, harness, results

#: The module and the function of each benchmark. The function yields the rows of a table.
BENCHMARKS = {
    "wide-small": ("in_memory", "wide_small"),
    "wide-large": ("in_memory", "wide_large"),
    "wide-floats-small": ("in_memory", "wide_floats_small"),
    "wide-floats-large": ("in_memory", "wide_floats_large"),
    "pandas-uuid": ("in_memory", "ordered_uuid"),
    "pandas-mixed": ("in_memory", "ordered_mixed"),
    "pandas-ordered": ("in_memory", "ordered"),
    "pandas-folds": ("in_memory", "folded"),
    "one-row": ("in_memory", "one_row"),
    "memory": ("in_memory", "memory"),
    "frames": ("fronts", "frames"),
    "dowhy": ("fronts", "dowhy"),
    "serving": ("fronts", "serving"),
    "live": ("live", "compare"),
    "dask-ordered": ("on_dask", "ordered"),
    "spark-ordered": ("on_spark", "ordered"),
    "spark-shuffled": ("on_spark", "shuffled"),
    "spark-folds": ("on_spark", "folds"),
    "spark-lookup": ("on_spark", "lookup"),
    "spark-second-transform": ("on_spark", "second_transform"),
    "default-job": ("jobs", "on_threads"),
    "default-tenfold": ("jobs", "tenfold"),
    "dask-job": ("jobs", "on_dask_cluster"),
    "spark-job": ("jobs", "ordered_on_spark"),
    "spark-job-shuffled": ("jobs", "shuffled_on_spark"),
    "spark-job-lookup": ("jobs", "lookup_on_spark"),
    "apart": ("apart", "requests"),
    "billion": ("billion", "billion"),
    "first-call": ("first_call", "compare"),
    "help": ("jobs", "help_time"),
    "hot-keys": ("scale", "hot_keys"),
    "dask-large-key": ("scale", "large_key_on_dask"),
    "spark-large-key": ("scale", "large_key_on_spark"),
    "large-night": ("nights", "large_night"),
    "folder-size": ("nights", "folder_size"),
    "dask-tenfold": ("scale", "tenfold_on_dask"),
    "spark-tenfold": ("scale", "tenfold_on_spark"),
    "growth": ("growth", "growth"),
    "many-keys": ("scale", "many_keys"),
    "many-partitions": ("scale", "many_partitions"),
    "spark-default-driver": ("scale", "default_driver"),
    "pandas-features": ("features", "on_pandas"),
    "dask-features": ("features", "on_dask_cluster"),
    "spark-features": ("features", "on_spark_session"),
    "pandas-time": ("timings", "on_pandas"),
    "dask-time": ("timings", "on_dask_cluster"),
    "spark-time": ("timings", "on_spark_session"),
    "time-tenfold": ("timings", "tenfold"),
    "pandas-history": ("histories", "on_pandas"),
    "spark-job-history": ("histories", "as_spark_job"),
    "feature-set": ("feature_sets", "against_turns"),
    "tune-cost": ("feature_sets", "cost_of_tuning"),
    "crosses": ("features", "crosses"),
    "quality": ("quality", "quality"),
    "ames": ("ames", "compare"),
    "leak": ("leak", "compare"),
    "unique-ids": ("quality", "unique_ids"),
    "served": ("served", "compare"),
    "served-live": ("served", "live_values"),
    "late-labels": ("late_labels", "compare"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}")
    parser.add_argument("--documents", action="store_true", help="then make the documents' tables and charts anew")
    parser.add_argument("--against", metavar="COMMIT", help="compare this checkout with a commit, and keep nothing")
    parser.add_argument("--rounds", type=int, default=2, help="with --against, how often each side runs (default: 2)")
    parser.add_argument("--without-rivals", action="store_true", help="time only distenc. It needs --output")
    parser.add_argument("--output", type=Path, default=results.FOLDER, metavar="DIR", help="keep the figures there")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}")
    if not (arguments.names or arguments.documents):
        parser.error("name a benchmark, or pass --documents")
    if arguments.without_rivals and arguments.output == results.FOLDER:
        parser.error("the documents need the rivals' figures, so --without-rivals needs --output")

    if arguments.against:
        print(results.as_table(list(commits.compare(arguments.against, arguments.names, arguments.rounds))))
    elif len(arguments.names) == 1:
        harness.has_rivals = not arguments.without_rivals
        _run(arguments.names[0], arguments.output)
    else:
        options = ["--output", arguments.output, *(["--without-rivals"] if arguments.without_rivals else [])]
        for name in arguments.names:
            subprocess.run([sys.executable, "-m", "benchmarks", name, *options], check=True)
    if arguments.documents:
        import_module("benchmarks.documents").write()


def _run(name: str, folder: Path) -> None:
    module, function = BENCHMARKS[name]
    rows = list(getattr(import_module(f"benchmarks.{module}"), function)())
    print(f"\n{name}\n\n{results.as_table(rows)}", flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    results.write(folder / f"{name}.json", rows)


if __name__ == "__main__":
    main()
