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
    "dask-ordered": ("on_dask", "ordered"),
    "spark-ordered": ("on_spark", "ordered"),
    "spark-lookup": ("on_spark", "lookup"),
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
