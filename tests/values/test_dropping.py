"""Forgetting values, pruning light categories, and merging large keys in tasks."""

import datetime
import os
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import distenc
from distenc.model import rewriting
from distenc.stats import statistics
from tests.support import oracle, samples
from tests.support.commands import files_with
from tests.support.engines import Pandas
from tests.support.oracle import assert_close


@pytest.mark.parametrize("budget", [2_000_000, 0])
def test_a_forgotten_value_is_unseen_and_later_batches_continue(engine, tmp_path, budget):
    rows = samples.table(0)
    first, second = rows.filter(pc.less(rows["t"], 25)), rows.filter(pc.greater_equal(rows["t"], 25))
    settings = {"order_by": "t", "prior": 0.25, "weight": "w", "outputs": ["mean", "count"]}
    encoder = distenc.CatBoostEncoder(["city", ("shop", "city"), "user"], "y", **settings)
    with distenc.set_options(broadcast_rows=budget, work_dir=tmp_path / "work"):
        encoder.fit(engine.frame(first)).forget({"city": ["city number 1", "absent"]}).save(tmp_path / "m")
        forgetful = distenc.load(tmp_path / "m")
        scored = engine.score(forgetful, second)
        trained = engine.values(forgetful, forgetful.partial_fit_transform(engine.frame(second)))

    # To the other rows, it is as if those of the past had been in another city.
    renamed = first.set_column(0, "city", pc.replace_substring(first["city"], "number 1", "of the past"))
    assert_close(scored, oracle.scoring_values(encoder, renamed, second))
    assert_close(trained, oracle.training_values(encoder, pa.concat_tables([renamed, second]))[:, len(first) :])
    assert not files_with(tmp_path / "m", "city number 1")
    assert not np.allclose(scored, Pandas().score(encoder, second))


def test_no_waiting_label_and_no_tie_breaker_keeps_a_value(tmp_path):
    rows = pd.DataFrame({"user": ["ann", "bo", "ann"], "site": "s", "y": [1, 0, 1], "t": [1, 2, 9]})
    waiting = distenc.CatBoostEncoder(["site", ("site", "user")], "y", order_by="t", label_delay=3).fit(rows)
    tied = distenc.CatBoostEncoder(["user"], "y", order_by=["t", "user"], prior=0.5).fit(rows)
    for encoder in (waiting, tied):
        encoder.forget({"user": "ann"}).save(tmp_path)
    assert not files_with(tmp_path, "ann")
    later = pd.DataFrame({"user": ["al"], "site": "s", "y": [0], "t": [20]})
    assert distenc.load(tmp_path, version=1).partial_fit(later).table("site")["count"].tolist() == [2]
    with pytest.raises(ValueError, match="not later"):
        distenc.load(tmp_path).partial_fit_transform(later.assign(t=9))
    assert distenc.load(tmp_path).partial_fit_transform(later)["user_te"].tolist() == [0.5]


@pytest.mark.parametrize(
    ("held", "given"),
    [
        ([7, 8], [7.0]),
        ([7.0, 8.5], {7}),
        ([-0.0, 1.0], np.array([0.0])),
        ([None, "b"], [None]),
        (["a", "b"], pd.Series(["a"], dtype="category")),
        ([datetime.date(2025, 1, 1), datetime.date(2025, 1, 2)], pa.array([datetime.date(2025, 1, 1)])),
    ],
)
def test_values_are_matched_as_in_scoring(held, given):
    encoder = distenc.MeanEncoder(["k"], "y").fit(pa.table({"k": held, "y": [0, 1]}))
    assert encoder.forget({"k": given}).table("k")["sum"].tolist() == [1]
    assert len(encoder.forget({"k": []}).table("k")) == len(encoder.table("k")) == 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"K": ["a"]}, "No key has the column 'K'"),
        ({"n": [1]}, "only the bins"),
        ({"k": [7]}, "holds integers, but the encoder was fitted on text"),
        ({"k": ["a", 1]}, "cannot be read as one type"),
        (["a"], "takes a dict"),
    ],
)
def test_what_cannot_be_forgotten(values, message):
    encoder = distenc.MeanEncoder(["k", distenc.Binned("n", [2])], "y").fit(pa.table({"k": ["7"], "n": [1], "y": [0]}))
    with pytest.raises(distenc.DistencError, match=message):
        encoder.forget(values)


@pytest.mark.parametrize("budget", [2_000_000, 0])
@pytest.mark.parametrize(
    ("settings", "min_weight", "kept"),
    [
        ({}, 2, ["old"]),
        ({"half_life": 1}, 0.01, ["new"]),
        ({"half_life": 1}, 2**-9, ["new", "old"]),
        ({"half_life": [1, None]}, 0.01, ["new", "old"]),
        ({"half_life": 1, "refresh": 4}, 0.3, []),
        ({"weight": "w"}, 1, ["new"]),
    ],
)
def test_pruning(tmp_path, budget, settings, min_weight, kept):
    rows = pd.DataFrame({"k": ["old", "old", "new"], "y": [1, 1, 0], "t": [0, 0, 10], "w": [0.1, 0.1, 3]})
    encoder = distenc.CatBoostEncoder(["k"], "y", order_by="t", min_count=1, **settings).fit(rows)
    encoder.save(tmp_path)
    with distenc.set_options(broadcast_rows=budget):
        distenc.load(tmp_path).prune(min_weight).save(tmp_path)
    pruned = pickle.loads(pickle.dumps(distenc.load(tmp_path)))
    assert (pruned.table("k")["k"].tolist(), pruned.prior_) == (kept, encoder.prior_)
    unseen_if_dropped = rows.assign(k=rows["k"].where(rows["k"].isin(kept), "unseen"))
    assert_close(Pandas().score(pruned, rows), Pandas().score(encoder, unseen_if_dropped))
    assert pruned.partial_fit(rows.assign(t=11)).table("k")["k"].tolist() == ["new", "old"]


@pytest.mark.parametrize("engine", ["lists", "files", "files-spark", "dask-processes", "spark-arrow"], indirect=True)
def test_tasks_merge_a_large_key(engine, tmp_path, monkeypatch):
    first, second = samples.table(0), samples.table(1)
    encoder = distenc.MeanEncoder(["user", ("city", "shop")], "y", outputs=["mean", "variance"])
    monkeypatch.setattr(statistics, "ROWS_PER_PART", 16)
    monkeypatch.setattr(rewriting, "_merged_by_bucket", lambda *_: pytest.fail("the driver merged"))
    encoder.fit(Pandas().frame(first)).save(tmp_path / "m")
    with distenc.set_options(broadcast_rows=0, work_dir=tmp_path / "work"):
        distenc.load(tmp_path / "m").partial_fit(engine.frame(second)).save(tmp_path / "m")
    assert len(os.listdir(max((tmp_path / "m/tables").iterdir()) / "0")) > 4
    both = pa.concat_tables([first, second])
    assert_close(Pandas().score(distenc.load(tmp_path / "m"), second), oracle.scoring_values(encoder, both, second))
