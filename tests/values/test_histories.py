"""`HistoryEncoder`: its values on every engine, in batches and in service, and what it refuses."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import distenc
from distenc import HistoryEncoder
from tests.support import histories, samples
from tests.support.engines import Lists, Pandas
from tests.support.histories import OUTPUTS
from tests.support.oracle import assert_close

NULL = np.nan
ROWS = {"k": ["a"] * 4, "t": [1, 2, 11, 12], "v": [10, 30, 20, 40]}
each_setting = pytest.mark.parametrize(("seed", "name"), list(enumerate(histories.SETTINGS)))
WITH_KERNELS = ["pandas", "polars", "arrow", "lists", "files", "dask-threads", "dask-processes", "spark-arrow"]


def everything(**given):
    return HistoryEncoder(["k"], "v", **{"order_by": "t", "outputs": OUTPUTS} | given)


def later(table, by=30):
    """Rows of which some are later than all of a sample, some are not, and some have no time."""
    times = pa.array(table["t"].to_numpy() + by, mask=np.arange(len(table)) % 11 == 0)
    return table.set_column(table.column_names.index("t"), "t", times)


@pytest.mark.smoke
@pytest.mark.parametrize("engine", ["pandas", "files", "spark-arrow"], indirect=True)
def test_worked_values(engine):
    encoder = everything()
    assert encoder.output_columns == ["k_v_sum", "k_v_mean", "k_v_std", "k_v_ratio", "k_v_last", "k_since"]
    trained = [[0, 10, 40, 60], [NULL, 10, 20, 20], [NULL, NULL, 10, (200 / 3) ** 0.5], [NULL, 3, 1, 2]]
    assert_close(engine.train(encoder, ROWS), [*trained, [NULL, 10, 30, 20], [NULL, 1, 9, 1]])
    scored = engine.score(encoder, {"k": ["a", "a", "new"], "t": [15, 12, 15], "v": [50, None, 50]})
    assert_close(scored.T, [[100, 25, 125**0.5, 2, 40, 3], [100, 25, 125**0.5, NULL, 40, NULL], [0, *[NULL] * 5]])


def test_worked_values_with_a_refresh():
    expected = [[0, *[NULL] * 5]] * 2 + [[40, 20, 10, 1, 30, 9], [40, 20, 10, 2, 30, 10]]
    assert_close(Pandas().train(everything(refresh=10), ROWS).T, expected)


@each_setting
@pytest.mark.parametrize("engine", WITH_KERNELS, indirect=True)
def test_training_and_scoring(engine, seed, name):
    train, new, encoder = samples.table(seed, 60), later(samples.table(seed + 50, 30), 15), histories.encoder(name)
    assert_close(engine.train(encoder, train), histories.training_values(encoder, train))
    assert_close(engine.score(encoder, new), histories.scoring_values(encoder, train, new))


@pytest.mark.parametrize("engine", ["pandas", "lists", "files", "dask-threads", "spark-arrow"], indirect=True)
def test_large_keys(engine, tmp_path):
    train, new, encoder = samples.table(1, 60), later(samples.table(2, 30), 15), histories.encoder("fading")
    with distenc.set_options(broadcast_rows=0, work_dir=tmp_path):
        encoder.fit(engine.frame(train)).save(tmp_path / "model")
        loaded = distenc.load(tmp_path / "model")
        assert not loaded._models.is_in_memory
        assert_close(engine.score(loaded, new), histories.scoring_values(encoder, train, new))


@each_setting
@pytest.mark.parametrize("engine", ["pandas", "lists"], indirect=True)
def test_nights_equal_a_backfill_and_under_a_refresh_what_was_served(engine, seed, name):
    table, encoder = samples.table(seed, 60), histories.encoder(name)
    times = table["day"].to_numpy() * 30 if name == "without-time" else table["t"].to_numpy()
    nights = (times - (encoder.refresh_offset or 0)) // (encoder.refresh or 8)
    backfill = histories.training_values(encoder, table)
    for number, night in enumerate(np.unique(nights)):
        rows = table.filter(pa.array(nights == night))
        if encoder.refresh and number:
            encoder.partial_fit(engine.frame(table[:0]), until=times[nights == night].min().item())
            assert_close(engine.score(encoder, rows), backfill[:, nights == night])
        trained = engine.values(encoder, encoder.partial_fit_transform(engine.frame(rows), int(night)))
        assert_close(trained, backfill[:, nights == night])


def test_batches_in_any_sequence_and_a_merge_give_the_same_model():
    table, new = samples.table(3, 60), later(samples.table(4, 30))
    parts = [table.filter(pc.equal(table["day"], day)) for day in range(3)]
    encoder = histories.encoder("fading").partial_fit(parts[2]).partial_fit(Lists().frame(parts[0]))
    merged = encoder.merge(histories.encoder("fading").fit(parts[1]))
    assert_close(Pandas().score(merged, new), histories.scoring_values(merged, table, new))


@pytest.mark.parametrize("engine", ["pandas", "polars", "files", "spark-arrow"], indirect=True)
@pytest.mark.parametrize("type_", [pa.date32(), pa.timestamp("us", "Asia/Tokyo")], ids=str)
def test_since_is_in_seconds(engine, type_):
    days = [dt.datetime(1969, 12, 30, tzinfo=dt.timezone.utc) + dt.timedelta(days) for days in (0, 1, 20_000)]
    times = pa.array([day.date() for day in days] if type_ == pa.date32() else days, type_)
    encoder = everything(outputs="since")
    assert_close(engine.train(encoder, {"k": [1, 1], "t": times[:2], "v": [None, 1.0]}), [NULL, 86_400])
    assert_close(engine.score(encoder, {"k": [1], "t": times[2:]}), [19_999 * 86_400])


def test_the_latest_value_is_exact_however_close_the_times_and_however_large_the_one_before():
    rows = {"k": [1] * 4, "t": [0.0, 1e-30, 1.0, np.nextafter(1, 2)], "v": [1e150, 0.0, 3.0, 1.0]}
    for engine in (Pandas(), Lists()):
        assert engine.train(everything(outputs="last"), rows)[0, 1:].tolist() == [1e150, 0, 3]


def test_a_mean_that_is_zero_but_for_rounding_gives_no_ratio():
    rows = pd.DataFrame({"k": "a", "t": range(5), "v": [19.99, 5.01, -25.0, 1e-3, 1e5]})
    ratios = HistoryEncoder(["k"], "v", order_by="t", outputs="ratio").fit_transform(rows)["k_v_ratio"]
    assert np.isnan(ratios[3])
    assert ratios[4] == pytest.approx(4e8)


def test_a_mean_outlasts_any_number_of_half_lives():
    rows = {"k": [1, 1, 2], "t": [0, 10**6, 2 * 10**6], "v": [4, 8, 0]}
    encoder = everything(half_life=1, outputs=["sum", "mean"])
    assert_close(Pandas().train(encoder, rows)[:, 1], [0, 4])
    assert encoder.transform_row({"k": 1}) == {"k_v_sum": 0, "k_v_mean": 8}


def test_float32_outputs_lose_no_digit_of_the_times():
    rows = ROWS | {"t": [10**15 + time for time in ROWS["t"]]}
    encoded = everything(outputs="since", dtype="float32").fit_transform(pd.DataFrame(rows))
    assert encoded["k_since"].dtype == np.float32
    assert_close(encoded["k_since"], [NULL, 1, 9, 1])


def test_a_value_may_be_boolean_a_key_or_named_rows():
    rows = pd.DataFrame({"k": "a", "t": [1, 2, 3], "rows": [True, False, True]})
    encoder = HistoryEncoder(["k", "rows"], "rows", order_by="t", outputs=["last", "since"])
    assert_close(encoder.fit_transform(rows)[encoder.output_columns].iloc[-1], [0, 1, 1, 2])


def test_forgetting_pruning_and_tables():
    encoder = everything().fit(pd.DataFrame(ROWS | {"k": list("aaab")}))
    table = encoder.table("k")
    assert list(table) == ["k", "count", "k_v_sum", "k_v_mean", "k_v_std", "k_v_last"]
    assert table[["count", "k_v_last"]].to_numpy().tolist() == [[3, 20], [1, 40]]
    assert encoder.summary()["categories"].tolist() == [2]
    for rest in (encoder.forget({"k": ["b"]}), encoder.prune(2)):
        assert_close(Pandas().score(rest, {"k": ["a", "b"], "t": [20, 20], "v": [1, 1]})[-1], [9, NULL])


@pytest.mark.parametrize(("outputs", "lacking"), [("ratio", "v"), ("since", "t")])
def test_a_scored_frame_needs_only_what_its_outputs_compare(library, outputs, lacking):
    encoder = everything(outputs=["mean", outputs]).fit(pd.DataFrame(ROWS))
    with pytest.raises(KeyError, match=f"no column '{lacking}'"):
        encoder.transform(library.frame({"k": ["a"]}))
    with pytest.raises(KeyError, match=f"no column '{lacking}'"):
        encoder.transform_row({"k": "a"})
    with pytest.raises(TypeError, match=f"column '{lacking}' holds text"):
        library.score(encoder, {"k": ["a"], lacking: ["50"]})
    assert_close(library.score(encoder, {"k": ["a"], lacking: [50.0]}), [25, 2 if outputs == "ratio" else 38])


def test_a_scored_time_must_be_on_the_fitted_scale():
    encoder = everything(outputs="since").fit(pd.DataFrame(ROWS | {"t": pd.to_datetime(ROWS["t"], unit="D")}))
    assert encoder.transform_row({"k": "a", "t": dt.date(1970, 1, 14)}) == {"k_since": 86_400}
    for time in (15, pd.Timestamp("1970-01-14", tz="UTC")):
        with pytest.raises(TypeError, match="fitted on naive timestamps"):
            encoder.transform_row({"k": "a", "t": time})
        with pytest.raises(TypeError, match="fitted on naive timestamps"):
            encoder.transform(pd.DataFrame({"k": ["a"], "t": [time]}))


@pytest.mark.parametrize(
    ("given", "changed", "message", "honest"),
    [
        ({"order_by": None}, {}, "needs order_by", {"order_by": distenc.Shuffled("t"), "outputs": "sum"}),
        ({"order_by": ["t", "v"]}, {}, "outputs='last' needs order_by to be one column", {"outputs": "ratio"}),
        ({"outputs": "woe"}, {}, "must be one of 'sum'", {"outputs": "std"}),
        ({}, {"t": [2**53 + step for step in range(4)]}, "cannot keep exactly", {"outputs": "mean"}),
        ({}, {"t": [20240130, 20240131, 20240201, 20240202]}, "would count 70 days", {"outputs": "last"}),
        ({}, {"v": [1, np.inf, 2, 3]}, "value column 'v' holds an infinite", {"values": "t"}),
        ({}, {"v": list("abcd")}, "value column 'v' holds text", {"values": "t"}),
        ({"outputs": "mean"}, {"v": [None] * 4}, "No row has a value in 'v'", {"outputs": "since"}),
    ],
)
def test_refusals_and_the_nearest_that_pass(given, changed, message, honest):
    rows, encoder = pd.DataFrame(ROWS | changed), everything(**given)
    with pytest.raises(distenc.DistencError, match=message):
        encoder.fit_transform(rows)
    vars(encoder).update(honest)
    assert encoder.fit_transform(rows)[encoder.output_columns[0]].notna().any()


@pytest.mark.parametrize("engine", ["spark-sql"], indirect=True)
def test_sparks_sql_plan_scores_a_history_but_names_it_as_what_it_cannot_fit(engine):
    train, new, encoder = samples.table(0, 60), later(samples.table(1, 30), 15), histories.encoder("fading")
    with pytest.raises(ValueError, match="A HistoryEncoder needs Spark's Arrow plan"):
        encoder.fit_transform(engine.frame(train))
    assert_close(engine.score(encoder.fit(train), new), histories.scoring_values(encoder, train, new))
