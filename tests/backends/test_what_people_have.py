"""Keys and frames that only some libraries have, and the mistakes of someone who comes from scikit-learn."""

import datetime as dt
import enum
import uuid
from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import distenc
from distenc.backends.dask.runner import DaskRunner
from distenc.backends.memory.on_polars import PolarsBackend
from tests.support import oracle, samples
from tests.support.engines import Polars, from_parts, spark_settings
from tests.support.oracle import assert_close
from tests.support.warned import warned

Size = enum.Enum("Size", ["SMALL", "MEDIUM", "LARGE"])
RANKS = np.array([2, 0, 1, 1, 0, 2, 2, 1])
LABELS = [1, 0, 1, 0, 0, 0, 1, 1]
#: Three rising values of each kind. As text, most would sort otherwise.
IN_PANDAS = {
    "qcut": pd.Series(pd.qcut([-3, 9.5, 100], 3)),
    "cut of dates": pd.cut(pd.Series(pd.to_datetime(["2024-01-01", "2024-06-01", "2025-01-01"])), 3),
    "intervals": pd.Series(pd.interval_range(8, 11, closed="left")),
    "interval objects": pd.Series(pd.interval_range(8, 11), dtype=object),
    "months": pd.Series(pd.period_range("2024-11", periods=3, freq="M")),
    "week objects": pd.Series(pd.period_range("2024-11-01", periods=3, freq="W"), dtype=object),
    "categorical periods": pd.Series(pd.period_range("2024-11", periods=3, freq="Q"), dtype="category"),
    "durations": pd.Series(pd.to_timedelta(["-1D", "9s", "10D"])),
    "duration objects": pd.Series([dt.timedelta(days) for days in (-1, 9, 10)], dtype=object),
    "times": pd.Series([dt.time(0), dt.time(9, 0, 0, 1), dt.time(10)]),
    "UUIDs": pd.Series([uuid.UUID(int=number) for number in (1, 9, 10)]),
    "fractions": pd.Series([Fraction(number, 3) for number in (1, 9, 10)]),
    "huge integers": pd.Series([2**100 + number for number in range(3)]),
    "half floats": pd.Series([0.5, 9, 10], dtype=np.float16),
    "enums": pd.Series(list(Size)),
    "complex": pd.Series([1j, 2, 3 + 1j]),
}
IN_POLARS = {
    "durations": pl.Series([-1, 9_000, 10_000]).cast(pl.Duration("ns")),
    "times": pl.Series([dt.time(0), dt.time(9), dt.time(10)]),
    "objects": pl.Series([uuid.UUID(int=number) for number in (1, 9, 10)], dtype=pl.Object),
}
if hasattr(pl, "Int128"):
    IN_POLARS["Int128"] = pl.Series([-1, 9, 10], dtype=pl.Int128)
    IN_POLARS["large Int128"] = pl.Series([2**126, 2**126 + 1, 2**126 + 2], dtype=pl.Int128)
BY_RANK = {"k": [*RANKS.tolist(), None], "y": [*LABELS, 1], "one": [1] * 9}


@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize("kind", IN_PANDAS)
def test_any_scalar_of_pandas_is_a_key(kind, on_dask, tmp_path):
    values = IN_PANDAS[kind].reindex([*RANKS, -1]).reset_index(drop=True)
    rows = pd.DataFrame(BY_RANK | {"k": values})
    encoder = distenc.CatBoostEncoder(["k", ("k", "one")], "y", min_count=1)
    frame = from_parts([rows[:3], rows[3:]]) if on_dask else rows
    trained = encoder.fit_transform(frame)
    trained = trained.compute() if on_dask else trained
    assert_close(trained[encoder.output_columns].T, oracle.training_values(encoder, BY_RANK))
    assert trained["k"].equals(values)
    encoder.save(tmp_path)
    loaded, expected = distenc.load(tmp_path), oracle.scoring_values(encoder, BY_RANK, BY_RANK)
    assert_close(loaded.transform(rows)[encoder.output_columns].T, expected)
    assert_close([loaded.transform_row({"k": value, "one": 1})["k_te"] for value in values[:-1]], expected[0][:-1])
    assert len(loaded.forget({"k": values[:1]}).table("k")) == 3


@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize("kind", [kind for kind in IN_PANDAS if kind != "complex"])
def test_what_has_a_natural_order_is_an_order(kind, on_dask):
    by_rank = {"k": [1] * 8, "y": LABELS, "t": RANKS}
    rows = pd.DataFrame(by_rank | {"t": IN_PANDAS[kind].take(RANKS).reset_index(drop=True)})
    encoder = distenc.CatBoostEncoder(
        "k", "y", order_by=distenc.AsText("t") if kind in ("UUIDs", "huge integers") else "t"
    )
    trained = encoder.fit_transform(from_parts([rows[:3], rows[3:]]) if on_dask else rows)
    trained = trained.compute().sort_index() if on_dask else trained
    assert_close(trained["k_te"], oracle.training_values(encoder, by_rank)[0])


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("spelled", [int, "{:04d}".format, lambda number: number > 100])
def test_overlapping_partitions_may_each_have_categories_of_their_own(spelled, ordered, monkeypatch):
    """Together they have more than their one-byte codes can count, and relays join them on their way."""
    monkeypatch.setattr(DaskRunner, "fan_out", 2)
    times = np.random.default_rng(0).permutation(500)
    rows = pd.DataFrame({"k": list(map(spelled, times // 2)), "y": times % 3, "t": times})
    own_type = pd.CategoricalDtype(ordered=ordered)
    parts = [rows[start : start + 100].astype({"k": own_type, "t": own_type}) for start in range(0, 500, 100)]
    encoder = distenc.CatBoostEncoder("k", "y", order_by="t")
    assert_close(encoder.fit_transform(from_parts(parts))["k_te"].compute(), encoder.fit_transform(rows)["k_te"])


@pytest.mark.parametrize("times", [pd.period_range("2025-03-01", periods=2), pd.to_timedelta(["1D", "2D"])])
def test_periods_and_durations_measure_time(times):
    encoder = distenc.CountEncoder("k", order_by="t", half_life="1d")
    assert encoder.fit_transform(pd.DataFrame({"k": 1, "t": times}))["k_n"].tolist() == pytest.approx([0, 0.5])


def test_periods_of_two_lengths_and_intervals_with_other_ends_stay_apart():
    fitted = {"p": pd.period_range("2025-01", periods=1, freq="M"), "i": pd.interval_range(0, 1), "y": 1}
    scored = {"p": pd.period_range("2025-01-01", periods=1), "i": pd.interval_range(0, 1, closed="left")}
    encoder = distenc.MeanEncoder(["p", "i"], "y", unseen="null").fit(pd.DataFrame(fitted))
    assert encoder.transform(pd.DataFrame(scored))[["p_te", "i_te"]].isna().all(axis=None)
    assert [encoder.table(name)[name][0] for name in "pi"] == ["2025-01", "(0, 1]"]


def test_equal_intervals_match_whatever_their_type():
    fitted, scored = (pd.IntervalIndex.from_breaks(ends) for ends in ([0, 10**10, 10**11], [-0.0, 1e10, 1e11]))
    encoder = distenc.MeanEncoder("k", "y").fit(pd.DataFrame({"k": fitted, "y": [3, 5]}))
    assert encoder.transform(pd.DataFrame({"k": scored}))["k_te"].tolist() == [3, 5]


def test_ranges_as_text_are_no_silent_order():
    rows = pl.DataFrame({"k": 1, "y": [0, 1, 1], "t": ["(-inf, 7.6]", "(7.6, 14.3]", "(14.3, inf]"]})
    with pytest.raises(TypeError, match="no ISO date or time"):
        distenc.CatBoostEncoder("k", "y", order_by="t").fit(rows.cast({"t": pl.Categorical}))


@pytest.mark.parametrize("kind", IN_POLARS)
def test_any_scalar_of_polars_is_a_key_and_an_order(kind):
    by_rank = {"k": RANKS, "y": LABELS, "one": [1] * 8}
    rows = pl.DataFrame({"y": LABELS, "one": 1}).with_columns(k=IN_POLARS[kind].gather(RANKS))
    order = distenc.AsText("k") if kind in ("objects", "large Int128") else "k"
    for encoder in (distenc.MeanEncoder("k", "y"), distenc.CatBoostEncoder(["one"], "y", order_by=order)):
        assert_close(encoder.fit_transform(rows)[:, -1], oracle.training_values(encoder, by_rank)[0])


@pytest.mark.parametrize("scheme", ["ordered", "fold-by"])
def test_a_lazy_polars_frame_gives_one(scheme):
    train, test, encoder = samples.table(0), samples.table(1), samples.featured(scheme, "parents", 0)
    trained = encoder.fit_transform(Polars().frame(train).lazy())
    assert_close(Polars().values(encoder, trained.collect()), oracle.training_values(encoder, train))
    scored = encoder.fit(Polars().frame(train).lazy()).transform(Polars().frame(test).lazy())
    assert_close(Polars().values(encoder, scored.collect()), oracle.scoring_values(encoder, train, test))
    assert scored.collect_schema() == scored.collect().schema


@pytest.mark.skipif(pl.__version__.startswith("1.8."), reason="its streaming engine was another")
def test_lazy_scoring_reads_nothing_until_it_streams(tmp_path, monkeypatch):
    encoder = distenc.MeanEncoder(["^k$"], "y").fit(pl.DataFrame({"^k$": [0, 1], "y": [3, 5]}))
    pl.DataFrame({"^k$": np.arange(400_000) % 2, "k": 0}).write_parquet(tmp_path / "in", row_group_size=50_000)
    sizes, score = [], PolarsBackend.score
    monkeypatch.setattr(PolarsBackend, "score", lambda self, model: sizes.append(len(self.frame)) or score(self, model))
    scored = encoder.transform(pl.scan_parquet(tmp_path / "in"))
    assert not sizes
    scored.sink_parquet(tmp_path / "out")
    assert max(sizes) < sum(sizes) == 400_000
    assert pl.read_parquet(tmp_path / "out").get_column("^k$_te").mean() == 4


@pytest.mark.parametrize("stream", [duckdb.from_arrow, pa.Table.to_reader])
def test_an_arrow_stream_gives_a_table(stream):
    table, encoder = samples.table(0), samples.SCHEMES["ordered"]()
    trained = encoder.fit_transform(stream(table))
    assert isinstance(trained, pa.Table)
    assert_close(trained.select(encoder.output_columns).to_pandas().T, oracle.training_values(encoder, table))


@pytest.mark.smoke
@pytest.mark.filterwarnings("ignore:::pyspark")
def test_a_pandas_on_spark_frame_comes_back_as_one(spark, monkeypatch):
    monkeypatch.setenv("PYARROW_IGNORE_TIMEZONE", "1")
    try:
        import pyspark.pandas as ps
    except ImportError as error:  # CI then runs this on the oldest releases alone
        pytest.skip(f"pandas-on-Spark does not load with this pandas: {error}")
    rows = pd.DataFrame({"k": pd.Categorical(["b", "a", None, "b"]), "y": [1, 0, 1, 0], "t": [1, 2, 3, 4]})
    rows = rows.set_axis(pd.Index([7, 5, 9, 8], name="id"))
    encoder = distenc.CatBoostEncoder("k", "y", order_by="t", min_count=1)
    with spark_settings(spark, {"spark.sql.ansi.enabled": "false"}):
        for method in (encoder.fit_transform, encoder.transform):
            result = method(ps.from_pandas(rows))
            assert isinstance(result, ps.DataFrame)
            assert encoder.table("k")["k"].dropna().tolist() == ["a", "b"]
            pd.testing.assert_frame_equal(result.to_pandas().loc[rows.index], method(rows))
        binned = ps.from_pandas(rows.assign(k=pd.cut(rows.t, 2)))
        with pytest.raises(TypeError, match=r"'k' has categories of the type interval.*rename_categories"):
            encoder.fit(binned)
        assert len(encoder.fit(binned.assign(k=binned.k.cat.rename_categories(str))).table("k")) == 2


def test_a_subclass_keeps_what_assign_keeps():
    class Tagged(pd.DataFrame):
        _metadata = ["tag"]  # noqa: RUF012
        _constructor = property(lambda _: Tagged)

    rows = Tagged({"k": [1, 1], "y": [0, 1]})
    rows.tag, rows.attrs = "kept", {"also": "kept"}
    encoded = distenc.MeanEncoder("k", "y").fit_transform(rows)
    assert (type(encoded), encoded.tag, encoded.attrs, list(rows)) == (Tagged, "kept", rows.attrs, ["k", "y"])


ROWS = pd.DataFrame({"k": list("aab"), "y": [0, 1, 1]})


@pytest.mark.parametrize(
    "call",
    [
        lambda: distenc.TargetEncoder("k", "y").fit(ROWS[["k"]], ROWS["y"]),
        lambda: distenc.TargetEncoder("k", "y").fit_transform(ROWS, y=[0, 1, 1]),
        lambda: distenc.TargetEncoder("k", ROWS["y"]).fit(ROWS),
        lambda: distenc.TargetEncoder("k", ROWS["k"].to_numpy()).fit(ROWS),
        lambda: distenc.TargetEncoder("k", from_parts([ROWS])["y"]).fit(ROWS),
        lambda: distenc.TargetEncoder("k", "y").fit(ROWS.to_numpy()),
    ],
)
def test_x_and_y_are_sent_to_the_transformers(call):
    with pytest.raises(TypeError, match=r"distenc\.sklearn"):
        call()


def test_categories_that_differ_only_in_case_or_spaces_get_one_warning(library):
    encoder = distenc.MeanEncoder([("n", "city")], "y")
    rows = {"n": [1, 2, 3], "city": ["Ås", " ås", "Rome"], "y": [0, 1, 1]}
    with warned("'city' has categories that differ only in letter case or outer spaces, such as ' ås' and 'Ås'"):
        encoder.fit(library.frame(rows))
    encoder.partial_fit(library.frame(rows))
    with warned("such as 'ROME' and 'Rome'"):
        encoder.partial_fit(library.frame(rows | {"city": ["ROME"] * 3}))
