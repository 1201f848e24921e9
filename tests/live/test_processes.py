"""Many threads and processes on one store."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

import distenc
from tests.support.live import counter, counts
from tests.support.processes import ROOT


def test_forked_and_killed_processes_lose_and_double_nothing(url):
    subprocess.run([sys.executable, "-m", "tests.support.live_crashes", url], cwd=ROOT, check=True, timeout=300)


def test_of_threads_that_observe_one_event_just_one_adds_it(live):
    live.publish(counter())

    def observe(number):
        return live.observe({"user": "a", "t": 2, "y": 1}, event_id=number // 4, batch_id="today")

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(observe, range(200))) == 50
    assert counts(live, "a") == [51]


def test_serving_imports_neither_numba_nor_an_engine(live, url):
    frame = pd.DataFrame({"k": ["a", "a"], "t": pd.to_datetime(["2025-01-01", "2025-01-03"]), "y": [1, 1]})
    labels = distenc.CatBoostEncoder(["k"], "y", order_by="t", half_life="1d", label_delay="1h", outputs="count")
    live.publish(
        distenc.FeatureSet([labels, distenc.HistoryEncoder(["k"], "amount", order_by="t", outputs="since")]).fit(
            frame.assign(amount=1)
        )
    )
    code = """
import datetime, sys, distenc
live = distenc.Live(sys.argv[1])
live.observe({"k": "a", "t": datetime.datetime(2025, 1, 4), "y": 1, "amount": 1}, event_id=1, batch_id=1)
print(live.score({"k": "a", "t": datetime.datetime(2025, 1, 5)}))
print({"numba", "pandas", "polars", "dask", "pyspark"} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", code, url], text=True)
    assert printed == "{'k_count': 3.0, 'k_since': 86400.0}\nset()\n"
