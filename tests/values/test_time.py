"""Labels that arrive late, and labels that fade."""

import datetime as dt
import time
from zoneinfo import ZoneInfo

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import distenc
from distenc import CatBoostEncoder
from distenc.stats import statistics
from distenc.stats.aggregates import ROWS_AT_A_TIME
from tests.support import oracle, samples
from tests.support.engines import Pandas
from tests.support.oracle import assert_close
from tests.support.samples import TIMINGS, timed, timed_table


def able(engine, encoder):
    """Only the Arrow plan has fading labels."""
    needs_arrow = encoder.half_life and getattr(engine, "plan", None) == "sql"
    return distenc.set_options(**{"spark_plan": "arrow"} if needs_arrow else {})


def check(engine, encoder, train, cuts=None):
    with able(engine, encoder):
        assert_close(engine.train(encoder, train, cuts), oracle.training_values(encoder, train))
    assert_close(Pandas().score(encoder, train), oracle.scoring_values(encoder, train, train))


def test_worked_values():
    rows = pd.DataFrame({"k": "a", "t": [0, 1, 2, 3], "y": [1, 0, 1, 1], "known": [2, 1, 9, 4]})

    def values(**given):
        encoder = CatBoostEncoder(["k"], "y", order_by="t", prior=0.5, min_count=1, **given)
        return [*encoder.fit_transform(rows)["k_te"], encoder.transform_row({"k": "a"})["k_te"]]

    assert_close(values(label_delay=1), [0.5, 0.5, 1.5 / 2, 1.5 / 3, 2.5 / 4])
    assert_close(values(label_time="known"), [0.5, 0.5, 0.5 / 2, 1.5 / 3, 1.5 / 3])
    assert_close(values(half_life=1), [0.5, 1 / 1.5, 0.75 / 1.75, 1.125 / 1.875, 2.125 / 2.875])


@pytest.mark.parametrize(
    ("timing", "features", "layout"),
    [
        ("delay", None, "sorted"),
        ("known", "targets", "random"),
        ("known-fading", "parents", "sorted"),
        ("delay-fading", "weighted", "random"),
        ("refresh", "parents", "sorted"),
        ("refresh-delay", "weighted", "random"),
        ("refresh-known-half-lives", "together", "sorted"),
    ],
)
def test_values(engine, timing, features, layout):
    train = timed_table(1).sort_by("t").drop_columns("row") if layout == "sorted" else timed_table(1)
    check(engine, timed(timing, features, seed=1), train, samples.cuts(2, len(train), 5))


def test_rows_whose_labels_arrive_now_steadily_and_now_at_random():
    """The scan has a loop for each, and chooses anew for every stretch of rows."""
    random, times = np.random.default_rng(0), np.arange(4 * ROWS_AT_A_TIME)
    known = times + np.where(times // ROWS_AT_A_TIME % 2, random.integers(0, 50, len(times)), 3)
    labels = np.where(random.random(len(times)) < 0.2, np.nan, random.random(len(times)))
    rows = pd.DataFrame({"k": random.integers(0, 5, len(times)), "t": times, "known": known, "y": labels})
    encoder = CatBoostEncoder(["k"], "y", order_by="t", label_time="known", prior=0, smoothing=1, min_count=1)
    encoded = encoder.fit_transform(rows)
    for row in [
        *random.integers(0, len(times), 200),
        *range(ROWS_AT_A_TIME - 5, len(times), ROWS_AT_A_TIME),
        *times[::ROWS_AT_A_TIME],
    ]:
        seen = labels[(known < row) & (rows["k"] == rows["k"][row]) & ~np.isnan(labels)]
        assert_close(encoded["k_te"][row], seen.sum() / (len(seen) + 1))


@pytest.mark.parametrize("delay", [0, 1, 0.5])
def test_heavy_times(distributed_engine, delay):
    train = timed_table(4).sort_by("day").drop_columns("row")
    check(distributed_engine, timed("delay", seed=1, order_by="day", label_delay=delay), train, list(range(9, 90, 9)))


@pytest.mark.parametrize(
    ("timing", "budget"), [("known", 1000), ("delay-fading", 8), ("refresh-delay", 8), ("half-lives", 8)]
)
def test_fit_alone_and_scoring(library, tmp_path, timing, budget):
    train, encoder = timed_table(2), timed(timing, seed=3)
    with distenc.set_options(broadcast_rows=budget, work_dir=tmp_path), able(library, encoder):
        encoder.fit(library.frame(train))
        assert_close(library.score(encoder, train), oracle.scoring_values(encoder, train, train))


@pytest.mark.parametrize(("timing", "prior"), [("delay", "visible"), ("known", "visible"), ("known-fading", 0.5)])
def test_no_label_that_a_row_may_not_see_moves_its_value(engine, timing, prior):
    train, encoder = timed_table(3), timed(timing, prior=prior, smoothing=2.0)
    times = train["t"].to_numpy()
    hidden = (times + 7 if timing == "delay" else train["known"].to_numpy()) >= 25
    changed = train.drop_columns("y").append_column("y", pa.array(np.where(hidden, 1e18, train["y"].to_numpy())))
    with able(engine, encoder):
        values = engine.train(encoder, changed)
    assert (hidden & (times < 25)).any()
    assert_close(values[:, times <= 25], oracle.training_values(encoder, train)[:, times <= 25])
    assert np.nanmax(values) > 1e14


@pytest.mark.parametrize(
    ("timing", "budget"),
    [pytest.param("known", 1000, marks=pytest.mark.smoke), ("delay-fading", 8), ("known", 8)],
)
def test_batches_get_the_values_of_one_backfill(engine, monkeypatch, tmp_path, timing, budget):
    """Labels wait in a saved model, some of them through a whole batch. The first batch is fitted on pandas."""
    monkeypatch.setattr(statistics, "ROWS_PER_PART", 25)
    train, encoder = (
        timed_table(5),
        timed(timing, columns=["user", samples.AGE], weight="w", prior="visible", smoothing=1.0),
    )
    expected, times = oracle.training_values(encoder, train), train["t"].to_numpy()
    with distenc.set_options(broadcast_rows=budget, work_dir=tmp_path / "work"), able(engine, encoder):
        encoder.fit(Pandas().frame(train.filter(times < 20)))
        for batch in (train.filter((times >= 20) & (times < 24)), train.filter(times >= 24)):
            encoder.save(tmp_path / "model")
            encoder = distenc.load(tmp_path / "model")
            result = encoder.partial_fit_transform(engine.frame(batch))
            assert_close(engine.values(encoder, result), expected[:, batch["row"].to_numpy()])
    assert_close(Pandas().score(encoder, train), oracle.scoring_values(encoder, train, train))


def test_no_scoring_while_all_labels_wait():
    rows = pd.DataFrame({"k": ["a"], "t": [0], "y": [1]})
    encoder = CatBoostEncoder(["k"], "y", order_by="t", label_delay=2).partial_fit(rows)
    with pytest.raises(distenc.DistencError, match="not known yet: add later rows"):
        encoder.transform(rows)
    assert encoder.partial_fit(rows.assign(t=3, y=0)).transform(rows[["k"]])["k_te"].tolist() == [1]


def test_labels_wait_through_a_batch_without_rows(library):
    rows, encoder = (
        pa.table({"k": ["a"] * 2, "t": [0, 3], "y": [1, 0]}),
        CatBoostEncoder(["k"], "y", order_by="t", label_delay=2, prior=0),
    )
    encoder.partial_fit(Pandas().frame(rows[:1]))
    encoder.partial_fit(library.frame(rows[:0], []))
    assert not library.values(encoder, encoder.partial_fit_transform(library.frame(rows[:0], []))).size
    assert encoder.partial_fit(Pandas().frame(rows[1:])).table("k")["sum"].tolist() == [1]


@pytest.mark.parametrize("timing", TIMINGS)
def test_fits_of_any_rows_merge(timing):
    train = timed_table(6)
    a, b, c = (timed(timing, "parents", 1).partial_fit(Pandas().frame(train[at : at + 30])) for at in (0, 30, 60))
    for whole in (a.merge(b).merge(c), c.merge(a.merge(b))):
        assert_close(Pandas().score(whole, train), oracle.scoring_values(whole, train, train))


def test_labels_that_turn_up_later_are_added(library):
    train, encoder = timed_table(7), timed("known", seed=1)
    late = pc.greater(train["known"], 30).fill_null(False)
    blanked = train.drop_columns("y").append_column("y", pc.if_else(late, None, train["y"]))
    encoder.fit(library.frame(blanked)).partial_fit(library.frame(train.filter(late)))
    assert_close(Pandas().score(encoder, train), oracle.scoring_values(encoder, train, train))


def test_waiting_labels_keep_their_categories_and_classes(row_ordered_engine):
    """The first batch has only waiting labels, and the second none of their types."""
    engine, encoder = row_ordered_engine, CatBoostEncoder(["k", "n"], "y", order_by="t", label_delay=2, prior=0.5)
    first = {"k": ["a", "a", None], "n": [1.5, 2.0, 2.0], "y": ["no", "yes", "yes"], "t": [0, 0, 0]}
    encoder.partial_fit(engine.frame(first))
    second = {"k": [np.nan, np.nan], "n": [1, 2], "y": [None, None], "t": [2, 3]}
    values = engine.values(encoder, encoder.partial_fit_transform(engine.frame(second, [])))
    assert_close(values, [[0.5, 0.75], [0.5, 2.5 / 3]])
    assert encoder.table("n")["count"].tolist() == [1, 2]
    with pytest.raises(distenc.DistencError, match="'y' has held numbers and then the classes"):
        waiting = CatBoostEncoder(["k"], "y", order_by="t", label_delay=2)
        waiting.partial_fit(engine.frame(first | {"y": [1, 2, 3]})).partial_fit(engine.frame(first))


@pytest.mark.parametrize("method", ["fit", "fit_transform", "partial_fit"])
def test_a_label_without_its_time_is_refused(engine, method):
    """As in a click log, where only conversions have a time."""
    rows = {"k": ["a"] * 4, "t": [1, 2, 3, 4], "known": [1, None, None, 4], "y": [1, None, None, 0]}
    encoder = CatBoostEncoder(["k"], ["y", "z"], order_by="t", label_time="known")
    with pytest.raises(ValueError, match=r"'known' is null in a row that has a label.*fillna"):
        getattr(encoder, method)(engine.frame(rows | {"z": [1, None, 0, 1]}))
    getattr(encoder, method)(engine.frame(rows | {"z": [1.0, None, np.nan, 1.0]}))
    assert encoder.prior_ == {"y": 0.5, "z": 1}


@pytest.mark.parametrize("timing", [{"half_life": 3}, {"refresh": 6}, {"label_delay": 7}, {"label_time": "known"}])
def test_where_time_has_a_part_the_default_prior_is_the_visible_mean(engine, timing):
    train, encoder = timed_table(3), CatBoostEncoder(["city"], "y", order_by="t", **timing)
    with able(engine, encoder):
        values = engine.train(encoder, train)
    strict = CatBoostEncoder(["city"], "y", order_by="t", prior="visible", **timing)
    assert_close(values, oracle.training_values(strict, train))
    assert np.isnan(values).any()


@pytest.mark.parametrize("nothing", [np.nan, None, pd.NaT])
def test_a_batch_may_know_no_label_time(nothing):
    rows = pd.DataFrame(
        {"k": "a", "y": np.nan, "t": pd.date_range("2024-01-01", periods=2, tz="UTC"), "known": nothing}
    )
    for frame in (rows, dd.from_pandas(rows, 2)):
        encoder = CatBoostEncoder(["k"], "y", order_by="t", label_time="known", prior=0.25)
        assert list(encoder.partial_fit_transform(frame)["k_te"]) == [0.25, 0.25]
        with pytest.raises(ValueError, match="No row has a label"):
            encoder.fit(frame)


def test_labels_travel_between_partitions_of_other_types():
    columns = [pd.Series(own) for own in ([1.0, 1.5], [1, 2], [np.nan, np.nan], [1, 2], [1.5, 2.0])]
    parts = [pd.DataFrame({"k": own, "t": [2 * at, 2 * at + 1], "y": [at, 7]}) for at, own in enumerate(columns)]
    encoder = CatBoostEncoder(["k"], "y", order_by="t", label_delay=1, prior=0.5)
    encoded = encoder.fit_transform(dd.from_map(lambda at: parts[at], range(5), meta=parts[0], enforce_metadata=False))
    expected = oracle.training_values(encoder, pa.Table.from_pandas(pd.concat(parts), preserve_index=False))
    assert_close(encoded["k_te"].compute(scheduler="sync"), expected[0])


@pytest.fixture
def machine_in_sydney(monkeypatch):
    monkeypatch.setenv("TZ", "Australia/Sydney")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("zoned", {"label_delay": "1d"}),
        ("naive", {"label_delay": "1d", "half_life": dt.timedelta(hours=5)}),
        ("date", {"label_time": "known"}),
        ("zoned", {"refresh": "1d", "refresh_offset": "5h"}),
        ("date", {"refresh": "30h", "label_time": "known"}),
    ],
)
def test_a_day_has_86400_seconds_across_clock_changes(engine, machine_in_sydney, kind, given):
    """The Spark session is in New York, whose clocks skip an hour among these rows."""
    hours = np.arange(0, 100, 0.5)[np.random.default_rng(0).random(200) < 0.3]
    times = [dt.datetime(2024, 3, 8) + dt.timedelta(hours=hour) for hour in hours]
    data = {"t": times, "known": [moment + dt.timedelta(hours=at % 30) for at, moment in enumerate(times)]}
    if kind == "zoned":
        data["t"] = pa.array(times).cast(pa.timestamp("us", "Asia/Kolkata"))
    elif kind == "date":
        data["t"] = [moment.date() for moment in times]
    data |= {"k": np.arange(len(times)) % 2, "y": hours % 3}
    check(engine, CatBoostEncoder(["k"], "y", order_by="t", prior="visible", **given), data)


@pytest.mark.parametrize("delay", [None, "400d"])
def test_ten_years_at_a_half_life_of_an_hour(library, delay):
    """After a long gap every weight is below the least float, and the visible prior is still their mean."""
    hours = [0, 1, 2, 40_000, 40_001.5, 87_000, 87_600, 87_601]
    times = [dt.datetime(2015, 1, 1, tzinfo=ZoneInfo("UTC")) + dt.timedelta(hours=hour) for hour in hours]
    data = {"t": times, "k": list("aababbaa"), "y": [1, 5, 2, 3, 9, 4, 1, 7]}
    given = {"label_delay": delay, "half_life": "1h", "prior": "visible", "outputs": ["mean", "variance"]}
    encoder = CatBoostEncoder(["k"], "y", order_by="t", **given)
    check(library, encoder, data)
    assert np.isfinite(Pandas().train(encoder, data)[:, 3:]).all()


def test_times_far_from_zero_keep_their_digits(library):
    data = {"t": 2**62 + np.arange(12), "k": np.arange(12) % 2, "y": np.arange(12) % 5}
    check(library, CatBoostEncoder(["k"], "y", order_by="t", label_delay=2, half_life=1000), data)
    check(
        library, CatBoostEncoder(["k"], "y", order_by="t", label_delay=2, refresh=1027, refresh_offset=2**62 + 7), data
    )


def test_times_are_cut_to_the_microsecond(row_ordered_engine):
    data = {"t": pa.array([0, 400, 1100, 1200, 2000], pa.timestamp("ns")), "k": ["a"] * 5, "y": [1] * 5}
    encoder = CatBoostEncoder(["k"], "y", order_by="t", label_delay="1us", outputs="count")
    assert_close(row_ordered_engine.train(encoder, data, [1, 3]), [0, 0, 0, 0, 2])


def test_the_table_is_as_of_the_clock():
    rows = pd.DataFrame({"k": ["a", "a", "a", "b"], "t": [0, 2, 3, 4], "y": [1, 0, 1, 1]})
    encoder = CatBoostEncoder(["k"], "y", order_by="t", label_delay=2, half_life=2).fit(rows)
    expected = {"k": ["a"], "count": [2], "weight": [0.75], "sum": [0.25], "k_te": [1 / 3]}
    pd.testing.assert_frame_equal(encoder.table("k"), pd.DataFrame(expected), check_dtype=False)
    assert encoder.prior_ == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "given", ["1.5d", "36H", "1 day 12 hours", dt.timedelta(hours=36), pd.Timedelta("36h"), np.timedelta64(2160, "m")]
)
def test_spellings_of_a_duration(tmp_path, given):
    rows = pd.DataFrame({"k": "a", "t": pd.date_range("2024-01-01", periods=3), "y": 1})
    CatBoostEncoder(["k"], "y", order_by="t", label_delay=given).fit(rows).save(tmp_path)
    assert distenc.load(tmp_path).label_delay == "36h"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"label_delay": 1, "label_time": "known"}, "Give only one"),
        ({"label_delay": -1}, "label_delay must be finite and at least 0"),
        ({"label_delay": dt.timedelta(-1)}, "label_delay must be whole microseconds from 0 up"),
        ({"label_delay": "7"}, "a duration such as '7d'"),
        ({"label_delay": "3m"}, "has the unit 'm'"),
        ({"label_delay": "1MS"}, "Months and years vary"),
        ({"half_life": np.timedelta64(1, "Y")}, "Months and years vary"),
        ({"half_life": "0d"}, "half_life must be above 0"),
        ({"half_life": 1, "smoothing": 0}, "needs a number above 0 as smoothing"),
        ({"half_life": 1, "smoothing": "auto"}, "needs a number above 0 as smoothing"),
        ({"half_life": 1, "order_by": None}, "half_life needs order_by to be one column"),
        ({"label_delay": 1, "order_by": ["day", "t"]}, "label_delay needs order_by to be one column"),
        ({"label_time": "known", "order_by": distenc.Shuffled("t")}, "label_time needs order_by to be one column"),
        ({"label_time": "city"}, "is also a key"),
        ({"refresh": 0}, "refresh must be above 0"),
        ({"refresh": 1, "order_by": None}, "refresh needs order_by to be one column"),
        ({"refresh_offset": 1}, "refresh_offset needs refresh"),
        ({"half_life": []}, "must list 1 to 16 half-lives"),
        ({"half_life": ["1d", "24h"]}, "none twice"),
        ({"half_life": [None, 0]}, "half_life must be above 0"),
    ],
)
def test_refused_parameters(given, message):
    with pytest.raises(distenc.DistencError, match=message):
        CatBoostEncoder(["city"], "y", **{"order_by": "t"} | given).fit(timed_table(0))


NOON = dt.datetime(2024, 1, 1, 12)


@pytest.mark.parametrize(
    ("given", "data", "message"),
    [
        ({"label_time": "known"}, {"t": [1, 2], "known": [1, 1]}, "'known' is before the order column 't'"),
        ({"label_time": "known"}, {"t": [1, None], "known": [1, 1]}, "'t' holds a null"),
        ({"label_delay": "1d"}, {"t": [1, 2]}, "'t' holds integers. Give a number"),
        ({"label_delay": 1}, {"t": [NOON] * 2}, "'t' holds naive timestamps. Give a duration"),
        ({"label_delay": 1}, {"t": ["a", "b"]}, "'t' holds text, but label_delay must measure time"),
        (
            {"label_time": "known"},
            {"t": [NOON] * 2, "known": pa.array([NOON] * 2, pa.timestamp("us", "UTC"))},
            "'known' holds zoned timestamps, and the order column 't' holds naive",
        ),
        ({"label_delay": 0.5}, {"t": [1, 2**60]}, "integers of 2\\*\\*53 or more"),
        ({"half_life": 1}, {"t": [1, np.inf]}, "2\\*\\*53 times half_life"),
        ({"refresh": "1d"}, {"t": [1, 2]}, "refresh is '1d', but .* Give a number"),
        ({"refresh": "1d", "refresh_offset": 5}, {"t": [NOON] * 2}, "refresh_offset is 5, but .* Give a duration"),
        ({"half_life": [1, "1d"]}, {"t": [1, 2]}, "half_life is '1d', but"),
        ({"refresh": 10, "label_time": "known"}, {"t": [1, 3], "known": [1, 2]}, "'known' is before the order"),
        ({"refresh": 2**40}, {"t": [1, 2**63 - 5]}, "periods reach 2\\*\\*63"),
        ({"label_delay": 5}, {"t": [1, 2]}, "No label in the target 'y' is known yet at t=2"),
    ],
)
def test_refused_rows(library, given, data, message):
    encoder = CatBoostEncoder(["k"], "y", order_by="t", **given)
    for method in (encoder.fit, encoder.fit_transform):
        with able(library, encoder), pytest.raises(distenc.DistencError, match=message):
            method(library.frame({"k": ["a", "b"], "y": [1, 0]} | data))


def test_fading_labels_need_the_arrow_plan(spark):
    frame, encoder = spark.range(3).selectExpr("id t", "id k", "id y"), timed("fading", columns=["k"])
    for method in (encoder.fit, encoder.fit_transform):
        with distenc.set_options(spark_plan="sql"), pytest.raises(ValueError, match="half_life needs Spark's Arrow"):
            method(frame)
