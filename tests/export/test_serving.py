"""Scoring without a frame: one row at a time, from a store, and in SQL."""

import datetime as dt
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import distenc
from distenc import MeanEncoder
from distenc.stats import statistics
from tests.support import feature_sets, histories, oracle, samples
from tests.support.engines import Pandas, Spark
from tests.support.kinds import AUTUMN, HOUR, KINDS, MATCHES, MICROSECOND, every_kind
from tests.support.oracle import assert_close
from tests.support.samples import numbered

SOURCE = "new \"rows\" `of` 'today'"


def as_rows(data):
    table = pa.table(data)
    columns = [
        [value if value is None or column.type != pa.float32() else np.float32(value) for value in column.to_pylist()]
        for column in table.columns
    ]
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def as_columns(encoder, scored):
    assert all(list(row) == encoder.output_columns for row in scored)
    return np.array([list(row.values()) for row in scored]).T


def by_row(encoder, data):
    return as_columns(encoder, list(map(encoder.transform_row, as_rows(data))))


def by_live(encoder, data):
    with tempfile.TemporaryDirectory() as folder:
        live = distenc.Live(f"{folder}/live.db")
        live.publish(encoder)
        return as_columns(encoder, live.score(as_rows(data)))


def on_duckdb(encoder, data):
    export = encoder.to_sql(SOURCE, dialect="duckdb", name='it\'s "it"')
    with duckdb.connect() as database:
        for name, table in {SOURCE: numbered(data), **export.tables}.items():
            database.register(name, table)
        scored = database.sql(export.query).to_arrow_table()
    assert scored.column_names == [*numbered(data).column_names, *encoder.output_columns]
    return Pandas().values(encoder, scored.select(["row", *encoder.output_columns]).to_pandas())


@pytest.fixture
def on_spark(spark, tmp_path):
    engine = Spark(spark, tmp_path, "sql", ansi=True)

    def score(encoder, data):
        export = encoder.to_sql("scored", dialect="spark")
        export.write(tmp_path / "export")
        engine.frame(data).createOrReplaceTempView("scored")
        for name in export.tables:
            spark.read.parquet(str(tmp_path / "export" / f"{name}.parquet")).createOrReplaceTempView(name)
        return engine.values(encoder, spark.sql((tmp_path / "export" / "query.sql").read_text("utf-8")))

    with engine.active():
        yield score


@pytest.fixture(params=["row", "live", "duckdb", "spark-sql"])
def score(request):
    return {"row": by_row, "live": by_live, "duckdb": on_duckdb}.get(request.param) or request.getfixturevalue(
        "on_spark"
    )


def fitted(data, keys=("k",), **settings):
    return MeanEncoder(list(keys), "y", **settings).fit(Pandas().frame(data))


@pytest.mark.parametrize(("seed", "features"), list(enumerate([None] * 4 + [*samples.FEATURES] * 2)))
def test_values_are_those_of_transform(score, seed, features):
    train, test = samples.table(seed, rows=40), samples.table(seed + 10, rows=40)
    # Live values are an ordered encoder's training values, for which min_count does not hold.
    encoder = samples.featured("fold-by" if score is by_live else "ordered", features, seed).fit(Pandas().frame(train))
    assert_close(score(encoder, test), oracle.scoring_values(encoder, train, test))


def test_every_kind_of_key(score):
    train, test = every_kind(0, rows=20), every_kind(1)
    encoder = fitted(train, [*KINDS, ("decimal", "naive", "boolean"), ("double", "text")], unseen="null")
    assert_close(score(encoder, test), oracle.scoring_values(encoder, train, test))


def test_types_that_match_by_value(score):
    # A process that scores from a store cannot see that no category is near an inexact number, so it refuses those.
    refused = {by_row: [], by_live: ["floats, integers", "float widths"]}.get(score, ["scales"])
    pairs = {name: pair for name, pair in MATCHES.items() if name not in refused}
    encoder = fitted({name: pair[0] for name, pair in pairs.items()} | {"y": [1, 2]}, pairs, unseen="null")
    assert_close(score(encoder, {name: pair[1] for name, pair in pairs.items()}), [[1, 2, np.nan]] * len(pairs))


def test_nanoseconds_are_rounded_down():
    data = {"k": pa.array([-1999, -1, 999, 1500], pa.timestamp("ns")), "y": [1, 2, 3, 4]}
    assert_close(on_duckdb(fitted(data), data), data["y"])


def test_sql_refuses_decimals_of_another_scale(on_spark):
    known, scored = MATCHES["scales"]
    with pytest.raises(Exception, match=r"must hold decimals \(decimal128\(38, 1\)\)"):
        on_spark(fitted({"k": known, "y": [1, 2]}), {"k": scored})


@pytest.mark.parametrize(
    ("known", "scored"),
    [
        (["7", "007"], [7]),
        ([7, 8], ["7"]),
        ([1, 0], [True]),
        (KINDS["date"][:2], KINDS["naive"]),
        (KINDS["naive"][:2], KINDS["zoned"]),
        ([7, 8], [Decimal(7)]),
        ([2**53, 2**53 + 1], [2.0**53]),
        ([1.0, 0.1], pa.array([0.1], pa.float32())),
    ],
)
def test_types_that_would_match_wrongly_are_refused(score, known, scored):
    with pytest.raises(Exception, match=r"Column 'k' (holds|must hold|matches)"):
        score(fitted({"k": known, "y": [1, 2]}), {"k": scored})


def test_keys_without_values_match_any_type(score):
    encoder = fitted({"a": [None, None], "b": ["x", None], "y": [1, 3]}, ["a", "b", ("a", "b")], prior=9)
    assert_close(score(encoder, {"a": [None, 1.5, np.nan], "b": pa.nulls(3)}), [[2, 9, 2], [3, 3, 3], [3, 9, 3]])


def test_names_and_categories_may_hold_anything(score):
    names = ["a.b", 'say "hi"', "`e`", "'; DROP TABLE x; --", "back\\", "encoding", "key_0", "{}"]
    data = {name: [*names, "O'Hare"] for name in names} | {"y": range(len(names) + 1)}
    encoder = fitted(data, [*names, tuple(names[:2])], prefix="'\"`", unseen="error", missing="error")
    assert_close(score(encoder, data), [data["y"]] * (len(names) + 1))


@pytest.mark.parametrize(("policy", "value"), [("unseen", "new"), ("missing", None)])
def test_error_policies(score, policy, value):
    with pytest.raises(Exception, match=f"{policy}='error'"):
        score(fitted({"k": ["a"], "y": [1]}, **{policy: "error"}), {"k": ["a", value]})


def test_float32_outputs(score):
    encoder = fitted({"k": [1, 2], "y": [0.1, 0.7]}, dtype="float32")
    assert score(encoder, {"k": [1, 3]}).tolist() == [[float(np.float32(0.1)), float(np.float32(0.4))]]


@pytest.mark.parametrize("use", [lambda e: e.transform_row({"k": 1}), lambda e: e.to_sql("t")])
def test_a_fit_that_cannot_serve(use):
    with pytest.raises(distenc.DistencError, match="not fitted"):
        use(MeanEncoder(["k"], "y"))
    with pytest.raises(distenc.DistencError, match="no prior"):
        use(MeanEncoder(["k"], "y").partial_fit(pd.DataFrame({"k": [1], "y": [np.nan]})))


@pytest.mark.parametrize("dialect", ["duckdb", "ansi"])
def test_a_large_key_is_exported_a_part_at_a_time(dialect, tmp_path, monkeypatch):
    monkeypatch.setattr(statistics, "ROWS_PER_PART", 2)
    train, test = samples.table(0, rows=40), samples.table(1, rows=40)
    fitted(train, ["user", "city", ("city", "shop")], smoothing=1.0).save(tmp_path / "model")
    with distenc.set_options(broadcast_rows=2):
        encoder = distenc.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"'user' has more categories.* Live"):
        encoder.transform_row(as_rows(test)[0])
    export = encoder.to_sql("t", dialect=dialect)
    export.write(tmp_path)
    with duckdb.connect() as database:
        database.register("t", test)
        for name, table in export.tables.items():
            file = pq.ParquetFile(tmp_path / f"{name}.parquet")
            assert file.num_row_groups > 1
            assert file.read() == table
            database.register(name, table)
        scored = database.sql(export.query).to_arrow_table().to_pandas()
    assert_close(Pandas().values(encoder, scored), oracle.scoring_values(encoder, train, test))


@pytest.mark.parametrize(
    ("known", "values"),
    [
        ("a", [np.str_("a")]),
        (7, [np.uint8(7), np.float64(7), np.float16(7)]),
        (2**64 - 1, [2**64 - 1, np.uint64(2**64 - 1)]),
        (True, [np.True_]),
        (dt.date(1969, 1, 2), [np.datetime64("1969-01-02")]),
        (
            dt.datetime(1969, 1, 2),
            [pd.Timestamp("1969-01-02 00:00:00.000000999"), np.datetime64("1969-01-02T00", "ns")],
        ),
        (AUTUMN + HOUR, [pd.Timestamp(AUTUMN + HOUR).tz_convert("America/New_York")]),
    ],
)
def test_a_row_may_hold_values_of_numpy_and_pandas(known, values):
    encoder = MeanEncoder(["k"], "y").fit(pd.DataFrame({"k": pd.Series([known, None], dtype=object), "y": [1, 3]}))
    missing = [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s"), Decimal("NaN")]
    scored = [encoder.transform_row({"k": value, "other": []})["k_te"] for value in values + missing]
    assert scored == [1] * len(values) + [3] * len(missing)


@pytest.mark.parametrize(
    ("row", "message"),
    [({"K": "a"}, "row has no column 'k'. Did you mean 'K'"), ({"k": ["a"]}, "holds a list"), (["a"], "takes a dict")],
)
def test_what_is_no_row(row, message):
    with pytest.raises(distenc.DistencError, match=message):
        fitted({"k": ["a"], "y": [1]}).transform_row(row)


def test_rows_follow_a_new_fit_and_may_come_from_many_threads():
    encoder = fitted({"k": [1], "y": [-1]})
    assert encoder.transform_row({"k": 1}) == {"k_te": -1}
    encoder.fit(pd.DataFrame({"k": range(50_000), "y": range(50_000)}))
    with ThreadPoolExecutor(8) as pool:
        rows = ({"k": float(k) if k % 2 else k} for k in range(2000))
        assert [row["k_te"] for row in pool.map(encoder.transform_row, rows)] == list(range(2000))


def test_serving_does_not_import_numba(tmp_path):
    fitted({"k": ["a", None], "n": [1, 2], "y": [1, 3]}, ["k", ("k", "n")]).save(tmp_path)
    code = (
        "import sys, distenc; print(distenc.load(sys.argv[1]).transform_row(dict(k='a', n=2)), 'numba' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert printed == "{'k_te': 1.0, 'k__n_te': 2.0} False\n"


@pytest.mark.parametrize("seed", range(3))
def test_standard_sql(seed):
    train, test = samples.table(seed), samples.table(seed + 10)
    encoder = fitted(train, ["city", "shop", "user"], **samples.settings(seed))
    export = encoder.to_sql(("main", SOURCE), name=("main", "a.b"))
    with sqlite3.connect(":memory:") as database:
        for name, table in {SOURCE: test, **export.tables}.items():
            table.to_pandas().to_sql(name, database, index=False)
        scored = Pandas().values(encoder, pd.read_sql(export.query, database))
    assert_close(scored, oracle.scoring_values(encoder, train, test))


@pytest.mark.filterwarnings("ignore:Column .* differ only in letter case")
def test_duckdb_compares_text_by_its_bytes():
    export = fitted({"k": ["a", "A"], "y": [1, 3]}).to_sql("t", dialect="duckdb")
    with duckdb.connect() as database:
        database.register("lookup_0", export.tables["lookup_0"])
        database.sql("CREATE TABLE t (k VARCHAR COLLATE NOCASE); INSERT INTO t VALUES ('A')")
        assert database.sql(export.query).fetchall() == [("A", 3)]


def in_standard_sql(database, encoder, column_type, values):
    """The outputs of an "ansi" export for a column `k` of this type, in SQLite or DuckDB."""
    export = encoder.to_sql("t")
    with sqlite3.connect(":memory:") if database == "sqlite" else duckdb.connect() as connection:
        if database == "sqlite":
            export.tables["lookup_0"].to_pandas().to_sql("lookup_0", connection, index=False)
        else:
            connection.register("lookup_0", export.tables["lookup_0"])
        connection.execute(f"CREATE TABLE t (place INTEGER, k {column_type})")
        connection.executemany("INSERT INTO t VALUES (?, ?)", list(enumerate(values)))
        return [row[-1] for row in sorted(connection.execute(export.query).fetchall())]


@pytest.mark.filterwarnings("ignore:Column .* differ only in letter case")
@pytest.mark.parametrize(
    ("database", "known", "column_type", "scored", "expected"),
    [
        ("sqlite", ["007", "7"], "INTEGER", [7, 8, None], [3, 2, 2]),
        ("duckdb", ["007", "7"], "INTEGER", [7, 8, None], [3, 2, 2]),
        ("sqlite", ["a", "A"], "TEXT", ["A", "a", "b"], [3, 1, 2]),
        ("duckdb", ["a", "A"], "TEXT COLLATE NOCASE", ["a", "a", "b"], [1, 1, 2]),
        ("duckdb", ["e", "é"], "TEXT COLLATE NOACCENT", ["e"], [1]),
        ("duckdb", [2**53, 2**53 + 1], "DOUBLE", [2.0**53], [1]),
    ],
)
def test_a_lookup_in_standard_sql_never_adds_a_row(database, known, column_type, scored, expected):
    assert in_standard_sql(database, fitted({"k": known, "y": [1, 3]}), column_type, scored) == expected


def test_every_kind_of_key_matches_in_the_files_that_an_export_writes(tmp_path):
    spans = {"duration": [dt.timedelta(days=40), -MICROSECOND], "time": [dt.time(9), dt.time(9, 0, 0, 1)]}
    rows = pa.table({name: values[-2:] for name, values in (KINDS | spans).items()} | {"y": [1, 3]})
    encoder = MeanEncoder([*KINDS, *spans, tuple(spans)], "y").fit(rows)
    encoder.to_sql("t", dialect="duckdb").write(tmp_path)
    with duckdb.connect() as database:
        database.register("t", rows)
        for file in tmp_path.glob("*.parquet"):
            database.read_parquet(str(file)).create_view(file.stem)
        scored = database.sql((tmp_path / "query.sql").read_text("utf-8")).to_arrow_table().sort_by("y")
    assert_close([scored[name] for name in encoder.output_columns], [[1, 3]] * len(encoder.output_columns))


def test_what_a_dialect_cannot_say_is_refused():
    with pytest.raises(ValueError, match="Standard SQL cannot raise"):
        fitted({"k": [1], "y": [1]}, unseen="error").to_sql("t")
    with pytest.raises(ValueError, match="for a variable"):
        fitted({"${env:HOME}": [1], "y": [1]}, ["${env:HOME}"]).to_sql("t", dialect="spark")


def test_a_name_stays_within_the_folder(tmp_path):
    fitted({"k": [1], "y": [1]}).to_sql("t", name="../up").write(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["..%2Fup_0.parquet", "query.sql"]


@pytest.mark.parametrize("name", ["plain", "one-value", "refresh-half-lives"])
def test_a_history(score, name):
    train, new, encoder = samples.table(0, 40), samples.table(1, 60)[35:], histories.encoder(name)
    assert_close(score(encoder.fit(train), new), histories.scoring_values(encoder, train, new))


def test_a_feature_set_is_one_query(score):
    train, new, features = samples.timed_table(0, 40), samples.table(1, 60)[35:], feature_sets.timed()
    if score is by_live:  # which without a refresh scores each row as of its own time
        features = feature_sets.timed(refresh=6)
    assert_close(score(features.fit(train), new), feature_sets.scoring_values(features, train, new))


@pytest.mark.parametrize("type_", [pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")], ids=str)
def test_the_time_since_crosses_a_change_of_clocks(score, type_):
    times = pa.array([dt.datetime(2024, 11, 2), dt.datetime(2024, 11, 4, microsecond=type_ != pa.date32())]).cast(type_)
    encoder = distenc.HistoryEncoder(["k"], "v", order_by="t", outputs="since")
    encoder.fit(pa.table({"k": ["a"], "t": times[:1], "v": [1]}))
    assert_close(score(encoder, {"k": ["a"], "t": times[1:]}), [172_800 + (type_ != pa.date32()) / 1e6])
    with pytest.raises(Exception, match=r"time column 't'|epoch_.s|DATATYPE_MISMATCH"):
        score(encoder, {"k": ["a"], "t": [5]})
    export = encoder.to_sql("new")
    with duckdb.connect() as database:
        database.register("new", pa.table({"k": ["a"], "t": times[1:]}))
        database.register("lookup_0", export.tables["lookup_0"])
        assert database.sql(f"SELECT k_since FROM ({export.query})").fetchall() == [(pytest.approx(172_800),)]
