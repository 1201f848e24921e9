"""`partial_fit`, `partial_fit_transform` and `merge`."""

import contextlib
import copy
import datetime as dt
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import distenc
from distenc import CatBoostEncoder, MeanEncoder, Sigmoid, TargetEncoder
from distenc.encoders.additions import Addition
from distenc.errors import NotLaterError
from distenc.stats import statistics
from tests.support import oracle, samples
from tests.support.engines import Pandas, from_parts
from tests.support.oracle import assert_close

ALL_IN_MEMORY, SOME_IN_FILES = 1000, 8


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(statistics, "ROWS_PER_PART", 25)


def days(table):
    return [table.filter(pc.equal(table["day"], day)) for day in range(3)]


def strict(**given):
    return CatBoostEncoder(["k"], "y", **{"order_by": "t", "prior": 0.5, "min_count": 1} | given)


def rows(k="a", y=1.0, t=0):
    return pd.DataFrame({"k": [k], "y": [y], "t": [t]})


@pytest.mark.parametrize(
    ("budget", "settings"),
    [
        (ALL_IN_MEMORY, {"prior": "visible", "smoothing": Sigmoid(3, 2), "missing": "null"}),
        (SOME_IN_FILES, {"prior": 0.25}),
    ],
)
def test_batches_get_the_values_of_one_backfill(engine, small_files, tmp_path, budget, settings):
    """The first day is fitted on pandas and saved, as by another job."""
    train = samples.table(1)
    first, *later = days(train)
    encoder = CatBoostEncoder(samples.KEYS[1:4], "y", order_by=["day", "t"], **settings)
    expected = oracle.training_values(encoder, train)
    encoder.fit(Pandas().frame(first)).save(tmp_path / "model")
    with distenc.set_options(broadcast_rows=budget, work_dir=tmp_path / "work"):
        encoder = distenc.load(tmp_path / "model")
        results = [encoder.partial_fit_transform(engine.frame(batch), day) for day, batch in enumerate(later)]
    for batch, result in zip(later, results, strict=True):
        assert_close(engine.values(encoder, result), expected[:, batch["row"]])
    assert_close(Pandas().score(encoder, train), oracle.scoring_values(encoder, train, train))
    assert encoder.batches_ == [0, 1]


@pytest.mark.parametrize("budget", [ALL_IN_MEMORY, SOME_IN_FILES])
def test_partial_fit_equals_one_fit(library, small_files, tmp_path, budget):
    train, encoder = samples.table(2), TargetEncoder(samples.KEYS[2:4], "y")
    with distenc.set_options(broadcast_rows=budget, work_dir=tmp_path / "work"):
        for batch in (train[:30], train[30:]):
            encoder.partial_fit(library.frame(batch))
    assert_close(Pandas().score(encoder, train), oracle.scoring_values(encoder, train, train))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("budget", [ALL_IN_MEMORY, SOME_IN_FILES])
def test_merging_in_any_grouping_equals_one_fit(small_files, tmp_path, seed, budget):
    train, make = samples.table(seed), list(samples.SCHEMES.values())[seed]
    for at, batch in enumerate(days(train)):
        make(**samples.settings(seed)).partial_fit(Pandas().frame(batch), at).save(tmp_path / str(at))
    with distenc.set_options(broadcast_rows=budget):
        a, b, c = (distenc.load(tmp_path / str(at)) for at in range(3))
        for whole in (a.merge(b).merge(c), c.merge(a.merge(b)), b.merge(c.merge(a))):
            assert_close(Pandas().score(whole, train), oracle.scoring_values(whole, train, train))
            assert sorted(whole.batches_) == [0, 1, 2]
    assert_close(Pandas().score(a, train), oracle.scoring_values(a, days(train)[0], train))


def test_days_without_rows_or_labels_are_batches(engine):
    encoder, types = strict(prior="visible"), pa.schema({"k": pa.string(), "y": pa.float64(), "t": pa.int64()})
    for day, (labels, expected) in enumerate([([None], [np.nan]), ([3.0], [np.nan]), ([], []), ([None], [3.0])]):
        batch = pa.table({"k": ["a"] * len(labels), "y": labels, "t": [day] * len(labels)}, schema=types)
        assert_close(engine.values(encoder, encoder.partial_fit_transform(engine.frame(batch, []), day)), expected)
    assert encoder.batches_ == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="not later than t=3"):
        encoder.partial_fit_transform(rows(t=3))


def test_no_scoring_before_the_first_label(tmp_path):
    TargetEncoder(["k"], "y").partial_fit(rows(y=np.nan), "monday").save(tmp_path)
    encoder = distenc.load(tmp_path)
    with pytest.raises(distenc.DistencError, match="No batch so far had a label"):
        encoder.transform(rows())
    assert encoder.partial_fit(rows(y=2)).transform(rows())["k_te"].tolist() == [2]


def test_a_batch_that_is_not_later_is_refused(engine):
    """The first rows of a batch are not its earliest, and the model has the latest from any engine's `fit`."""
    encoder = strict(order_by=["d", "t"])
    day = dt.date(2024, 1, 1)
    encoder.fit(
        engine.frame({"k": ["a"] * 3, "y": [1] * 3, "d": [day, day, dt.date(1969, 1, 1)], "t": ["é", "z", "ü"]})
    )
    with pytest.raises(ValueError, match=r"starts at d=2024-01-01, t=é, which is not later .* replay"):
        encoder.partial_fit_transform(engine.frame({"k": ["a"] * 2, "y": [0] * 2, "d": [day] * 2, "t": ["ü", "é"]}), 1)
    assert (encoder.batches_, encoder.table("k")["count"].tolist()) == ([], [3])


@pytest.mark.parametrize(
    "times",
    [
        [2**62, 2**62 + 1],
        [0.1, float("inf")],
        [Decimal("0.00000001"), Decimal("0.00000002")],
        ["2024-01-01", "2024-01-01 00:00:00.000000001"],
        [dt.date(1, 1, 1), dt.date(1, 1, 2)],
        [pd.Timestamp("2024-03-31 01:59:59.000001", tz="Europe/Oslo"), pd.Timestamp("2024-03-31 01:00", tz="UTC")],
    ],
)
def test_the_latest_order_value_is_saved_exactly(tmp_path, times):
    strict().fit(rows(t=times[0])).save(tmp_path)
    with pytest.raises(ValueError, match="not later"):
        distenc.load(tmp_path).partial_fit_transform(rows(t=times[0]))
    assert distenc.load(tmp_path).partial_fit_transform(rows(t=times[1]))["k_te"].tolist() == [0.75]


@pytest.mark.parametrize("budget", [ALL_IN_MEMORY, 0])
def test_categories_that_the_batch_cannot_hold_stay(distributed_engine, tmp_path, budget):
    encoder = strict().fit(pd.DataFrame({"k": [7.0, 0.5], "y": 1, "t": 0}))
    with distenc.set_options(broadcast_rows=budget, work_dir=tmp_path / "work"):
        encoded = encoder.partial_fit_transform(distributed_engine.frame({"k": [7], "y": [0], "t": [1]}, []))
    assert_close(distributed_engine.values(encoder, encoded), [0.75])
    assert_close(Pandas().score(encoder, {"k": [7.0, 0.5]}), [0.5, 0.75])


def test_a_batch_counts_once(tmp_path):
    strict().partial_fit(rows(), 7).partial_fit(rows(), dt.date(2024, 1, 2)).save(tmp_path)
    encoder = distenc.load(tmp_path)
    for batch_id in (7, "7", np.int8(7), "2024-01-02", pd.Timestamp("2024-01-02")):
        encoder.partial_fit(rows(), batch_id)
    assert (encoder.batches_, encoder.table("k")["count"].tolist()) == ([7, "2024-01-02"], [2])
    with pytest.raises(ValueError, match="holds the batch 7 already"):
        encoder.partial_fit_transform(rows(t=9), 7)
    with pytest.raises(ValueError, match="Both encoders hold the batch 7"):
        encoder.merge(strict().partial_fit(rows(), 7))
    assert encoder.fit(rows()).batches_ == []


def test_classes_carry_over(library):
    encoder = strict().partial_fit(pd.DataFrame({"k": "a", "y": ["no", "yes"], "t": 0}))
    encoder.partial_fit(library.frame({"k": ["a"], "y": ["no"], "t": [1]})).partial_fit(rows(y=np.nan))
    for label, message in (
        ("maybe", "more than two classes"),
        (1, "has classes and is not text"),
    ):
        with pytest.raises(distenc.DistencError, match=message):
            encoder.partial_fit(library.frame({"k": ["a"], "y": [label], "t": [1]}))
    assert encoder.table("k")[["count", "sum"]].values.tolist() == [[3, 1]]


@pytest.mark.parametrize("settings", [{}, {"smoothing": "auto"}, {"prior": "mean", "label_delay": 0.5}])
def test_a_later_batch_takes_the_mean_and_the_smoothing_of_those_before_it(engine, settings):
    train, encoder = samples.table(3), CatBoostEncoder(["city"], "y", order_by="day", **settings)
    *earlier, last = days(train)
    encoder.fit(pa.concat_tables(earlier))
    fixed = {"prior": encoder.prior_, "smoothing": encoder.smoothing_["city"]}
    expected = oracle.training_values(CatBoostEncoder(["city"], "y", order_by="day", **settings | fixed), train)
    assert_close(engine.values(encoder, encoder.partial_fit_transform(engine.frame(last))), expected[:, last["row"]])
    assert_close(Pandas().score(encoder, train), oracle.scoring_values(encoder, train, train))


@pytest.mark.parametrize("settings", [{}, {"half_life": 0.1}, {"half_life": 0.1, "prior": "mean"}, {"refresh": 1}])
def test_the_label_of_a_batchs_one_row_does_not_move_its_value(settings, tmp_path):
    history = pd.DataFrame({"k": "a", "y": [0, 1, 1, 0], "t": range(4)})
    CatBoostEncoder(["k"], "y", order_by="t", **settings).fit(history).save(tmp_path)
    for label in (0, 1):
        encoded = distenc.load(tmp_path).partial_fit_transform(pd.DataFrame({"k": ["new"], "y": label, "t": 9}))
        assert_close(encoded["k_te"], [distenc.load(tmp_path).prior_])


def test_after_batches_without_a_label_the_prior_is_the_visible_mean(engine):
    encoder = CatBoostEncoder(["k"], "y", order_by="t").partial_fit(pd.DataFrame({"k": ["a"], "y": np.nan, "t": 0}))
    encoded = encoder.partial_fit_transform(engine.frame({"k": list("abc"), "y": [1, 0, 0], "t": [1, 2, 3]}))
    assert_close(engine.values(encoder, encoded), [np.nan, 1, 0.5])
    assert_close(
        encoder.partial_fit_transform(pd.DataFrame({"k": list("de"), "y": 1, "t": [4, 5]}))["k_te"], [1 / 3] * 2
    )


def changed():
    encoder = strict().fit(rows())
    encoder.smoothing = 5
    return encoder


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: strict(order_by=None).partial_fit_transform(rows()), "in a real order"),
        (lambda: strict(order_by=distenc.Shuffled("t")).partial_fit_transform(rows()), "in a real order"),
        (lambda: from_parts([rows()]).map_partitions(strict().partial_fit_transform).compute(), "whole Dask frame"),
        (lambda: strict().partial_fit(rows(), 1.5), "batch_id must be"),
        (lambda: strict().partial_fit(rows(), ""), "batch id is empty"),
        (lambda: strict(positive="yes").partial_fit(rows()), "holds no text"),
        (lambda: strict().fit(rows()).partial_fit(rows(k=1)), "'k' holds integers, but the encoder was fitted on text"),
        (lambda: strict().fit(rows()).partial_fit_transform(rows(k=1, t=1)), "'k' holds integers"),
        (lambda: strict().fit(rows()).partial_fit(rows(t="2024-01-01")), "'t' has held both integers and text"),
        (lambda: changed().partial_fit(rows()), r"different smoothing \(1.0 and 5.0\)"),
        (lambda: strict().fit(rows()).merge(strict(prior=0).fit(rows())), "different prior"),
        (lambda: strict().fit(rows()).merge(MeanEncoder(["k"], "y").fit(rows())), "not with a MeanEncoder"),
        (lambda: strict().fit(rows()).merge(strict()), "not fitted"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(distenc.DistencError, match=message):
        call()


def test_a_save_does_not_bury_another_writers_batch(tmp_path):
    strict().fit(rows()).save(tmp_path)
    first, second = (distenc.load(tmp_path).partial_fit(rows(), name) for name in "ab")
    first.save(tmp_path)
    first.partial_fit(rows(), "c").save(tmp_path)
    with pytest.raises(FileExistsError, match="Another writer saved version 2"):
        second.save(tmp_path)
    assert distenc.load(tmp_path).batches_ == ["a", "c"]
    assert len(list((tmp_path / "tables").iterdir())) == 3


@pytest.mark.parametrize("way", ["retried", "backed up", "merged", "linked"])
def test_no_way_round_buries_a_batch(tmp_path, way):
    path = tmp_path / "model"
    strict().partial_fit(rows(), "a").save(path)
    (tmp_path / "link").symlink_to(path)
    stale = distenc.load(tmp_path / "link" if way == "linked" else path)
    distenc.load(path).partial_fit(rows(), "b").save(path)
    if way == "merged":
        stale = strict().fit(rows()).merge(stale)
    else:
        stale.partial_fit(rows(), "a" if way == "retried" else "c")
    if way == "backed up":
        stale.save(tmp_path / "backup")
    with pytest.raises(FileExistsError):
        stale.save(path)


def test_a_shared_history_is_not_merged(tmp_path):
    strict().fit(rows()).save(tmp_path)
    first, second = (distenc.load(tmp_path).partial_fit(rows(), name) for name in "ab")
    with pytest.raises(ValueError, match="continue the same fit"):
        strict().fit(rows()).merge(first).merge(second)


@pytest.mark.parametrize("method", ["partial_fit", "partial_fit_transform"])
def test_batches_from_several_threads_all_count(monkeypatch, tmp_path, method):
    """Each call is slow between reading the fit and replacing it. One that is overtaken gets no training values."""
    encoder, add = strict(), Addition._entered
    monkeypatch.setattr(Addition, "_entered", lambda *given: time.sleep(0.02) or add(*given))

    def add_batch(number):
        with contextlib.suppress(NotLaterError):
            getattr(encoder, method)(rows(t=number), number)
        encoder.save(tmp_path)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_batch, range(8)))
    for own in (encoder, distenc.load(tmp_path)):
        assert own.table("k")["count"].tolist() == [len(own.batches_)]
        assert len(own.batches_) == 8 or method == "partial_fit_transform"
        assert 7 in own.batches_


@pytest.mark.parametrize("way", ["named first batches", "waiting labels", "sliding window", "same encoder"])
def test_a_batch_that_a_new_fit_may_hold_is_refused(tmp_path, way):
    history = pd.DataFrame({"k": list("aab"), "y": [1, 0, 0], "t": [0, 1, 2], "known": [0, 1, 2]})
    batch = pd.DataFrame({"k": ["c"], "y": [1], "t": [3], "known": [9]})
    both = pd.concat([history, batch])
    encoder = strict(label_time="known") if way == "waiting labels" else MeanEncoder(["k"], "y")
    if way == "named first batches":
        copy.copy(encoder).partial_fit(history, "h").partial_fit(batch, "d").save(tmp_path)
        encoder.partial_fit(both, "backfill").save(tmp_path)
    else:
        encoder.fit(history).save(tmp_path)
        encoder.partial_fit(batch, "d").save(tmp_path)
        encoder.fit(both[1:] if way == "sliding window" else both).save(tmp_path)
    with pytest.raises(ValueError, match="would count twice"):
        (encoder if way == "same encoder" else distenc.load(tmp_path)).partial_fit(batch, "d")
