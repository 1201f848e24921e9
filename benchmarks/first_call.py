"""What a new container pays: a process that imports a library, and fits and scores 20,000 rows with two encoders."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.results import Row

_ROWS = """
import numpy as np, pandas as pd
random = np.random.default_rng(0)
rows = pd.DataFrame({"city": random.integers(500, size=20_000).astype(str), "shop": random.integers(50, size=20_000)})
rows["y"] = random.random(20_000)
keys = ["city", "shop"]
"""
_DISTENC = """
import distenc
for encoder in distenc.CatBoostEncoder(keys, "y"), distenc.TargetEncoder(keys, "y"):
    encoder.fit_transform(rows)
    encoder.transform(rows)
"""
_SCIKIT_LEARN = """
from sklearn.preprocessing import TargetEncoder
for encoder in TargetEncoder(smooth=1.0), TargetEncoder():
    encoder.fit_transform(rows[keys], rows["y"])
    encoder.transform(rows[keys])
"""
_RUNS = 3


def compare() -> Iterator[Row]:
    times: dict[str, list[float]] = {}
    for _ in range(_RUNS):
        with tempfile.TemporaryDirectory() as cache:
            sides = {"scikit-learn": _SCIKIT_LEARN, "distenc, compiling": _DISTENC, "distenc, from its cache": _DISTENC}
            for name, script in sides.items():
                start = time.perf_counter()
                subprocess.run(
                    [sys.executable, "-c", _ROWS + script], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
                )
                times.setdefault(name, []).append(time.perf_counter() - start)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    for name, median in medians.items():
        yield {"Side": name, "Median, s": median, "Ratio": median / medians["scikit-learn"]}
