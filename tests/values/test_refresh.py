"""A refresh schedule, several half-lives, the prior `Visible`, and counts without a target."""

import contextlib
import datetime as dt
import pickle

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc import CatBoostEncoder, CountEncoder, Visible
from tests.support import oracle, samples
from tests.support.engines import Pandas
from tests.support.oracle import assert_close
from tests.support.samples import timed, timed_table
from tests.support.warned import warned
from tests.values.test_time import able

WORKED = {"k": ["a"] * 4, "t": [1, 2, 11, 12], "y": [1, 1, 0, 1]}


def nightly(**given):
    return CatBoostEncoder(["k"], "y", **{"order_by": "t", "prior": 0.5, "min_count": 1, "refresh": 10} | given)


@pytest.mark.parametrize(
    ("encoder", "training", "scoring"),
    [
        (nightly(), [0.5, 0.5, 0.8333, 0.8333], 0.7),
        (nightly(label_delay=8), [0.5, 0.5, 0.75, 0.75], 0.625),
        (nightly(half_life=10), [0.5, 0.5, 0.7631, 0.7631], 0.6114),
        (CountEncoder(["k"], order_by="t"), [0, 1, 2, 3], 4),
        (CountEncoder(["k"], order_by="t", refresh=10), [0, 0, 2, 2], 4),
        (CountEncoder(["k"]), [4, 4, 4, 4], 4),
    ],
)
def test_worked_values(encoder, training, scoring):
    assert Pandas().train(encoder, WORKED)[0] == pytest.approx(training, abs=1e-4)
    assert list(encoder.transform_row({"k": "a"}).values()) == pytest.approx([scoring], abs=1e-4)


def check_promise(engine, encoder, table, nights):
    """Each period's rows are scored with the model of the one before, and then added to it. Some have no rows."""
    period, offset = encoder.refresh, encoder.refresh_offset or 0
    period_of_row = (table["t"].to_numpy() - offset) // period
    with able(engine, encoder):
        trained = engine.train(type(encoder)(**encoder._recipe().parameters), table)
    assert_close(trained, oracle.training_values(encoder, table))
    encoder.partial_fit(Pandas().frame(table.filter(period_of_row < nights[0])), until=nights[0] * period + offset)
    for night in nights:
        rows = table.filter(period_of_row == night)
        assert_close(Pandas().score(encoder, rows), trained[:, rows["row"].to_numpy()])
        encoder.partial_fit(Pandas().frame(rows), until=(night + 1) * period + offset)
        encoder = pickle.loads(pickle.dumps(encoder))


def with_empty_nights(seed):
    table = timed_table(seed, 60)
    return table.filter(~np.isin(table["t"], range(12, 21))).drop_columns("row")


@pytest.mark.parametrize("seed", range(24))
def test_training_values_are_those_that_the_model_of_the_period_before_serves(seed):
    timing = ["refresh", "refresh-delay", "refresh-known-half-lives"][seed % 3]
    features = [None, *samples.FEATURES][seed % 5]
    encoder = timed(timing, features, seed, prior=Visible(0.25), smoothing=1.5)
    if "target_type" in samples.FEATURES.get(features, ()):
        encoder.classes = {"kind": ["bus", "car", "it's a van"]}
    encoder.positive = {"answer": "no"} if features == "parents" else None
    check_promise(Pandas(), encoder, samples.numbered(with_empty_nights(seed)), range(1, int(30 / encoder.refresh) + 1))


@pytest.mark.parametrize(
    "make",
    [
        lambda: timed("refresh", "weighted", prior=Visible(2), smoothing=1.0, min_count=2, unseen="null"),
        lambda: CountEncoder(["shop", ("city", "size")], order_by="t", refresh=6, outputs=["count", "share"]),
        lambda: CountEncoder(["shop"], order_by="t", refresh=6, half_life=[4, None], outputs="share", missing="null"),
    ],
    ids=["means", "counts", "fading counts"],
)
def test_the_promise_holds_on_every_engine(engine, make):
    check_promise(engine, make(), samples.numbered(with_empty_nights(0)), range(1, 5))


@pytest.mark.parametrize("budget", [1000, 8])
def test_batches_continue_after_an_empty_night(engine, tmp_path, budget):
    """Labels arrive in that night, and wait through it."""
    table, encoder = with_empty_nights(1), timed("known", prior=Visible(0), smoothing=1.0, refresh=6)
    table, times = samples.numbered(table), table["t"].to_numpy()
    expected = oracle.training_values(encoder, table)
    with distenc.set_options(broadcast_rows=budget, work_dir=tmp_path):
        encoder.fit(Pandas().frame(table.filter(times < 12)))
        assert not engine.values(encoder, encoder.partial_fit_transform(engine.frame(table[:0], []), until=19)).size
        assert_close(
            Pandas().score(encoder, table), oracle.scoring_values(encoder, table.filter(times < 12), table, 19)
        )
        encoded = encoder.partial_fit_transform(engine.frame(table.filter(times >= 12)))
        assert_close(engine.values(encoder, encoded), expected[:, times >= 12])


@pytest.mark.parametrize(("until", "start", "clock"), [(None, 15, 20), (45, 39, 40)])
def test_a_batch_that_starts_in_a_closed_period_gets_no_training_values(engine, until, start, clock):
    encoder = nightly().partial_fit(Pandas().frame(WORKED), until=until)
    batch = {"k": ["a", "a"], "t": [start, 60], "y": [1, 1]}
    with pytest.raises(ValueError, match=f"starts at t={start}, in a period that the model has closed.* at {clock}"):
        encoder.partial_fit_transform(engine.frame(batch))
    assert encoder.partial_fit(Pandas().frame(batch)).table("k")["count"].item() == 6


def test_a_merge_keeps_the_later_clock():
    table = timed_table(2)
    first, second = (timed("refresh-known-half-lives", seed=1) for _ in range(2))
    first.partial_fit(Pandas().frame(table[:40]), until=70)
    merged = second.fit(Pandas().frame(table[40:])).merge(first)
    assert_close(Pandas().score(merged, table), oracle.scoring_values(merged, table, table, 70))


def test_until_never_moves_the_clock_back():
    encoder = nightly(half_life=10).partial_fit(pd.DataFrame(WORKED), until=-5)
    assert encoder.transform_row({"k": "a"})["k_te"] == pytest.approx(0.6114, abs=1e-4)


DAYS = pd.DataFrame({"k": "a", "t": pd.to_datetime(["2025-03-01 06:00"])})


@pytest.mark.parametrize(
    ("zone", "until"),
    [
        (None, "2025-03-03 06:00"),
        (None, dt.date(2025, 3, 4)),
        (None, np.datetime64("2025-03-04")),
        (None, pd.Timestamp("2025-03-04 05:59:59")),
        ("UTC", "2025-03-03T06:00Z"),
        ("UTC", pd.Timestamp("2025-03-03 01:00", tz="America/New_York")),
    ],
)
def test_spellings_of_until(zone, until):
    encoder = CountEncoder(["k"], order_by="t", refresh="1d", refresh_offset="6h", half_life="1d")
    encoder.partial_fit(DAYS.assign(t=DAYS["t"].dt.tz_localize(zone)), until=until)
    assert encoder.transform_row({"k": "a"}) == {"k_n": pytest.approx(0.25)}


@pytest.mark.parametrize(
    ("given", "until", "message"),
    [
        ({}, "2025-03-02", "until needs refresh"),
        ({"refresh": "1d"}, "2025-03-02T00:00Z", "without a zone.* 't' holds naive timestamps"),
        ({"refresh": "1d"}, "tomorrow", "until must be a date or a time"),
        ({"refresh": "1d"}, pd.NaT, "until must be a date or a time"),
        ({"refresh": "1d"}, 5, "until must be a date or a time"),
        ({"refresh": 1}, "2025-03-02", "until must be a number"),
    ],
)
def test_a_refused_until_changes_nothing(given, until, message):
    encoder = CountEncoder(["k"], order_by="t", **given)
    for method in (encoder.partial_fit, encoder.partial_fit_transform):
        with pytest.raises(distenc.DistencError, match=message):
            method(DAYS, until=until)
    assert encoder._models is None


def test_rows_that_all_lie_in_one_period_get_a_warning():
    with warned("All rows lie in the period before the update at 100"):
        nightly(refresh=100).fit_transform(pd.DataFrame(WORKED))


def test_the_names_of_several_half_lives():
    rows = pd.DataFrame({"dest": "LAX", "t": pd.date_range("2025-03-01", periods=2), "y": [0, 1]})
    settings = {"order_by": "t", "half_life": [None, "1w", dt.timedelta(hours=2)]}
    encoder = CatBoostEncoder(["dest"], "y", outputs=["mean", "count"], **settings).fit(rows)
    assert encoder.output_columns == ["dest_te", "dest_te_7d", "dest_te_2h", "dest_count"]
    assert list(encoder.prior_) == [("y", None), ("y", "7d"), ("y", "2h")]
    assert list(encoder.table("dest"))[1:8] == ["count", "weight", "weight_7d", "weight_2h", "sum", "sum_7d", "sum_2h"]
    assert CountEncoder(["dest"], outputs="share", **settings).output_columns == [
        "dest_freq",
        "dest_freq_7d",
        "dest_freq_2h",
    ]
    assert CatBoostEncoder(["dest"], "y", order_by="t", half_life=["7d"]).output_columns == ["dest_te"]


@pytest.mark.parametrize("scheme", ["ordered", "fold-column"])
def test_a_visible_prior_has_its_fallback_only_where_a_row_sees_no_label(engine, scheme):
    table = samples.table(0)
    table = table.drop_columns("y").append_column(
        "y", pa.array(table["y"].to_numpy(), mask=table["day"].to_numpy() > 0)
    )
    plain, with_fallback = (samples.SCHEMES[scheme](prior=prior, smoothing=1.0) for prior in ("visible", Visible(7)))
    expected = oracle.training_values(plain, table)
    assert np.isnan(expected).any()
    with warned("All labelled rows fall in one fold") if scheme != "ordered" else contextlib.nullcontext():
        assert_close(engine.train(with_fallback, table), np.nan_to_num(expected, nan=7))


def test_a_model_without_labels_scores_with_the_fallback():
    encoder = nightly(prior=Visible(0.125), label_delay=100).partial_fit(pd.DataFrame(WORKED))
    assert encoder.transform_row({"k": "a"}) == {"k_te": 0.125}


@pytest.mark.parametrize("order_by", [None, "t"])
def test_counts_in_batches_and_merges(library, tmp_path, order_by):
    table = samples.table(4)
    first, second = (CountEncoder(samples.KEYS[2:], order_by=order_by, outputs=["share", "count"]) for _ in range(2))
    assert_close(library.train(first, table[:30]), oracle.training_values(first, table[:30]))
    first.partial_fit(library.frame(table[30:60])).merge(second.fit(Pandas().frame(table[60:]))).save(tmp_path)
    loaded = distenc.load(tmp_path)
    assert repr(loaded) == repr(second)
    assert_close(library.score(loaded, samples.table(5)), oracle.scoring_values(loaded, table, samples.table(5)))


@pytest.mark.parametrize(
    "encoder",
    [
        timed("refresh-known-half-lives", "together", prior=Visible(0.3)),
        CountEncoder(samples.KEYS, order_by="t", refresh=4, half_life=[None, 5], outputs=["count", "share"]),
    ],
    ids=["means", "counts"],
)
def test_single_rows_and_sql(encoder):
    table, new = timed_table(0), samples.table(1)
    expected = oracle.scoring_values(encoder.fit(table), table, new)
    assert_close(np.transpose([list(encoder.transform_row(row).values()) for row in new.to_pylist()]), expected)
    export, connection = encoder.to_sql("new", dialect="duckdb"), duckdb.connect()
    for name, rows in (export.tables | {"new": new}).items():
        connection.register(name, rows)
    assert_close(Pandas().values(encoder, connection.sql(export.query).df()), expected)
    assert type(encoder).__name__ in encoder._repr_html_()


def test_the_table_of_counts():
    encoder = CountEncoder(["k"], order_by="t", half_life=1).fit(pd.DataFrame({"k": list("aab"), "t": [0, 1, 2]}))
    assert encoder.table("k").to_dict("list") == {"k": ["a", "b"], "count": [2, 1], "k_n": [0.75, 1.0]}


@pytest.mark.parametrize(
    ("encoder", "rows", "message"),
    [
        (CountEncoder(["k"], outputs="mean"), 4, "without a target, and not 'mean'"),
        (CountEncoder(["k"], half_life=3), 4, "half_life needs order_by"),
        (CountEncoder(["k"]), 0, "no rows"),
        (nightly(prior=Visible(2), outputs="woe"), 4, "needs a prior from 0 to 1"),
    ],
)
def test_refused_fits(encoder, rows, message):
    with pytest.raises(distenc.DistencError, match=message):
        encoder.fit(pd.DataFrame(WORKED)[:rows])
