"""Run benchmarks, each in a process of its own, and print their tables."""

from __future__ import annotations

import argparse
import subprocess
import sys
from importlib import import_module

#: The module and the function of each benchmark.
BENCHMARKS = {
    "wide-small": ("in_memory", "wide_small"),
    "wide-large": ("in_memory", "wide_large"),
    "pandas-ordered": ("in_memory", "ordered"),
    "pandas-folds": ("in_memory", "folded"),
    "one-row": ("in_memory", "one_row"),
    "memory": ("in_memory", "memory"),
    "frames": ("fronts", "frames"),
    "dowhy": ("fronts", "dowhy"),
    "serving": ("fronts", "serving"),
    "dask-ordered": ("on_dask", "ordered"),
    "spark-ordered": ("on_spark", "ordered"),
    "spark-shuffled": ("on_spark", "shuffled"),
    "spark-lookup": ("on_spark", "lookup"),
    "pandas-job": ("jobs", "on_pandas"),
    "dask-job": ("jobs", "on_dask_cluster"),
    "spark-job": ("jobs", "on_spark_session"),
    "help": ("jobs", "help_time"),
    "hot-keys": ("scale", "hot_keys"),
    "dask-large-key": ("scale", "large_key_on_dask"),
    "spark-large-key": ("scale", "large_key_on_spark"),
    "dask-tenfold": ("scale", "tenfold_on_dask"),
    "spark-tenfold": ("scale", "tenfold_on_spark"),
    "growth": ("growth", "growth"),
    "many-keys": ("scale", "many_keys"),
    "many-partitions": ("scale", "many_partitions"),
    "spark-stages": ("stages", "stages"),
    "spark-default-driver": ("scale", "default_driver"),
    "pandas-features": ("features", "on_pandas"),
    "dask-features": ("features", "on_dask_cluster"),
    "spark-features": ("features", "on_spark_session"),
    "pandas-time": ("timed", "on_pandas"),
    "dask-time": ("timed", "on_dask_cluster"),
    "spark-time": ("timed", "on_spark_session"),
    "time-tenfold": ("timed", "tenfold"),
    "crosses": ("features", "crosses"),
    "quality": ("quality", "quality"),
    "unique-ids": ("quality", "unique_ids"),
    "late-labels": ("late_labels", "compare"),
    "chart": ("chart", "draw"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=list(BENCHMARKS))
    names = parser.parse_args().names
    if len(names) > 1:
        for name in names:
            subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
    else:
        module, function = BENCHMARKS[names[0]]
        print(f"\n{names[0]}", flush=True)
        getattr(import_module(f"benchmarks.{module}"), function)()


if __name__ == "__main__":
    main()
