"""`Files.to_spark` and `Files.to_dask`."""

import gc

import dask
import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc.backends.files import threads
from distenc.backends.files.frame import table_of
from distenc.backends.spark import delivery
from distenc.pieces import shelves
from distenc.storage import work_folders
from tests.support import oracle, samples
from tests.support.commands import tree, write
from tests.support.engines import Files, Pandas
from tests.support.kinds import every_kind
from tests.support.oracle import assert_close


def ordered():
    return distenc.CatBoostEncoder(["shop", "user", ("city", "size")], "y", order_by="t")


def lazy(files_engine, files):
    return files.to_spark() if hasattr(files_engine.engine, "createDataFrame") else files.to_dask()


def computed(files_engine, frame):
    if hasattr(frame, "toPandas"):
        return frame.select("row", *ordered().output_columns).toPandas()
    return frame.compute(scheduler=files_engine.engine or "threads")


@pytest.mark.smoke
@pytest.mark.parametrize("broadcast_rows", [8, 1000])
def test_a_frame_keeps_what_it_needs_of_an_encoder_that_is_gone(files_engine, tmp_path, monkeypatch, broadcast_rows):
    monkeypatch.setattr(threads, "MOST_HELD_BYTES", 0)
    monkeypatch.setattr(shelves, "SMALL_BYTES", 0)
    table, encoder = samples.table(0), ordered()
    with distenc.set_options(broadcast_rows=broadcast_rows, work_dir=tmp_path / "work"):
        trained = lazy(files_engine, encoder.fit_transform(files_engine.frame(table)))
        scored = lazy(files_engine, encoder.transform(files_engine.frame(table)))
    del encoder
    gc.collect()
    work_folders.sweep()
    expected = oracle.training_values(ordered(), table), oracle.scoring_values(ordered(), table, table)
    for frame, values in zip((trained, scored), expected, strict=True):
        rows = computed(files_engine, frame)
        assert rows["row"].tolist() == list(range(len(table)))
        assert_close(Pandas().values(ordered(), rows), values)


def test_the_work_folders_go_with_a_dask_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "MOST_HELD_BYTES", 0)
    monkeypatch.setattr(shelves, "SMALL_BYTES", 0)
    with distenc.set_options(work_dir=tmp_path / "work"):
        frame = ordered().fit_transform(Files(tmp_path).frame(samples.table(0))).to_dask()
    assert tree(tmp_path / "work")
    del frame
    gc.collect()
    assert not tree(tmp_path / "work")


@pytest.mark.smoke
def test_small_parcels_reach_their_tasks_through_the_shuffle(spark, tmp_path, monkeypatch):
    """The driver takes the work folder for a store. The parcels are too large to travel with their receipts."""

    def in_files(argument):
        if isinstance(argument, list):
            return [receipt for item in argument for receipt in in_files(item)]
        return [argument] if isinstance(argument, shelves.PickleInFile) else []

    monkeypatch.setattr(delivery, "remote_receipts", in_files)
    table = pa.concat_tables([samples.table(0).select(["t", "user", "y"])] * 300)
    encoder = distenc.CatBoostEncoder(["user"], "y", order_by="t")
    engine = Files(tmp_path, spark)
    with engine.active(), distenc.set_options(work_dir=tmp_path / "work"):
        encoded = encoder.fit_transform(engine.frame(table, [9000, 18_000]))
        sources, _ = shelves.receipts_and_folders(table_of(encoded).sources)
    assert len(in_files(sources)) == 9
    assert not in_files(delivery.delivered(spark, sources, 3).collect())

    frame = encoded.to_spark()
    del encoded, sources, _
    gc.collect()
    work_folders.sweep()
    assert_close(frame.toPandas()["user_te"], encoder.fit_transform(table)["user_te"].to_numpy())


def with_nested_and_odd_columns(table):
    size = len(table)
    added = {
        "a.b `c`": pa.array([["x", None], None, []] * (size // 3)),
        "point": pa.array([{"x": 2**63 - 1, "tag": "é"}, None, {"x": None, "tag": None}] * (size // 3)),
        "unsigned": pa.array([2**64 - 1, 0, None] * (size // 3), pa.uint64()),
        "byte": pa.array([255, 0, 1] * (size // 3), pa.uint8()),
        "hash": pa.array([b"abcde", None, b"\0" * 5] * (size // 3), pa.binary(5)),
        "long text": pa.array(["é", "", None] * (size // 3), pa.large_string()),
        "declared": pa.array(["a", "b", None] * (size // 3)).dictionary_encode(),
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | added)


def test_spark_gets_the_rows_and_types_that_it_would_read_itself(spark, tmp_path):
    write(tmp_path / "in.parquet", with_nested_and_odd_columns(every_kind(0, rows=10_020)))
    frame = distenc.Files(tmp_path / "in.parquet", engine=spark).to_spark()
    expected = spark.read.parquet(str(tmp_path / "in.parquet"))
    assert frame.dtypes == expected.dtypes
    assert frame.collect() == expected.collect()


def test_dask_gets_exact_values_in_the_types_that_it_was_told(tmp_path):
    parts = [with_nested_and_odd_columns(every_kind(0, nulls=nulls)) for nulls in (False, True)]
    engine = Files(tmp_path)
    with engine.active():
        files = engine.frame(pa.concat_tables(parts), [len(parts[0])])
    frame = files.to_dask()
    assert frame.dtypes[["k", "large", "boolean"]].map(str).tolist() == ["int64", "Int64", "boolean"]
    frame.to_parquet(tmp_path / "out", write_index=False, compute_kwargs={"scheduler": "threads"})
    assert distenc.Files(tmp_path / "out").to_arrow().to_pydict() == files.to_arrow().to_pydict()
    partitions = dask.compute(*frame.to_delayed(), scheduler="threads")
    for partition, part in zip(partitions, parts, strict=True):
        assert partition.dtypes.map(str).equals(frame.dtypes.map(str))
        assert pa.Table.from_pandas(partition[part.column_names]).to_pydict() == part.to_pydict()


def test_dask_gets_periods_and_intervals_as_pandas_stored_them(tmp_path):
    rows = pd.DataFrame({"month": pd.period_range("2024-01", periods=3, freq="M"), "band": pd.interval_range(0, 3)})
    rows.to_parquet(tmp_path / "in.parquet")
    pd.testing.assert_frame_equal(distenc.Files(tmp_path / "in.parquet").to_dask().compute(scheduler="threads"), rows)


def test_files_without_rows_give_a_frame_without_rows(files_engine):
    frame = lazy(files_engine, ordered().fit(samples.table(0)).transform(files_engine.frame(samples.table(0)[:0])))
    assert computed(files_engine, frame)[ordered().output_columns].shape == (0, 3)


def test_refusals(spark, tmp_path):
    times = {"wait": pa.array([1], pa.duration("s")), "exact": [pd.Timestamp(1000)], "fine": [pd.Timestamp(1)]}
    write(tmp_path / "in.parquet", pa.table({name: pa.array(pd.Series(values)) for name, values in times.items()}))

    def files(*columns):
        return distenc.Files(tmp_path / "in.parquet", engine=spark, columns=columns)

    with pytest.raises(ValueError, match="engine=spark"):
        distenc.Files(tmp_path / "in.parquet").to_spark()
    with pytest.raises(ValueError, match="engine=client"):
        files("exact").to_dask()
    with pytest.raises(TypeError, match=r"'wait' holds .* Spark has no type"):
        files("wait").to_spark()
    with pytest.raises(Exception, match="'fine' has a value that Spark's type cannot hold"):
        files("fine").to_spark().collect()
    assert files("exact").to_spark().first()[0].microsecond == 1
