"""What is particular to `distenc.Files`. The tests of values run on it too."""

import datetime as dt
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import distenc
from distenc.backends.files import threads
from distenc.backends.files.frame import frame_of, table_of
from distenc.backends.spark import runner
from distenc.datafiles import footers, pieces
from distenc.pieces import shelves
from distenc.storage.budget import Budget
from tests.support import oracle, samples
from tests.support.commands import day, read, tree, write
from tests.support.engines import Files, Pandas
from tests.support.oracle import assert_close

KEYS = ["shop", "user", ("city", "size")]


def ordered(**settings):
    return distenc.CatBoostEncoder(KEYS, "y", order_by="t", prior="visible", **settings)


@pytest.fixture
def files(tmp_path):
    engine = Files(tmp_path)
    with engine.active():
        yield engine


@pytest.mark.smoke
def test_rows_that_overlap_in_the_order_are_written_in_their_own_sequence(files_engine, tmp_path):
    table = samples.table(0)
    encoder = ordered()
    encoder.fit_transform(files_engine.frame(table)).write(tmp_path / "out")
    written = distenc.Files(tmp_path / "out").to_arrow()
    assert written.select(["row", "user"]).equals(table.select(["row", "user"]))
    assert_close(files_engine.values(encoder, written), oracle.training_values(encoder, table))


def test_batches_with_late_labels_and_large_keys(files_engine, tmp_path):
    table = samples.timed_table(0, 48)
    encoder = ordered(label_time="known", half_life=5)
    expected = oracle.training_values(encoder, table)
    is_early = np.array(table["t"]) < np.median(table["t"])
    with distenc.set_options(broadcast_rows=8, work_dir=tmp_path / "work"):
        for batch in (table.filter(is_early), table.filter(~is_early)):
            encoded = encoder.partial_fit_transform(files_engine.frame(batch))
            assert_close(files_engine.values(encoder, encoded), expected[:, np.sort(batch["row"])])
        assert not encoder._models.is_in_memory
        assert_close(files_engine.score(encoder, table), oracle.scoring_values(encoder, table, table))


def test_a_result_is_a_frame_for_another_encoder(files_engine):
    table = samples.table(0)
    first, second = ordered(), distenc.TargetEncoder(["shop_te", "user"], "y", prefix="again_")
    first.prior = 0.5
    encoded = second.fit_transform(first.fit_transform(files_engine.frame(table)))
    between = encoded.to_arrow().drop_columns(second.output_columns)
    assert_close(files_engine.values(first, encoded), oracle.training_values(first, table))
    assert_close(files_engine.values(second, encoded), Pandas().train(second, between))


@pytest.mark.parametrize("change", ["rewritten", "damaged", "deleted"])
def test_a_file_that_changes_between_the_passes_is_named(files_engine, tmp_path, change):
    for number in range(2):
        write(tmp_path / f"in/{number}.parquet", day(number))
    frame = distenc.Files(tmp_path / "in", engine=files_engine.engine)
    encoded = distenc.CatBoostEncoder(["k"], "y", order_by="t").fit_transform(frame)
    file = tmp_path / "in/1.parquet"
    size = file.stat().st_size
    if change == "rewritten":
        write(file, day(1) | {"k": ["b", "b"]})
        assert file.stat().st_size == size
    elif change == "damaged":
        file.write_bytes(b"PAR1")
    else:
        file.unlink()
    with pytest.raises(distenc.DistencError, match=r"in/1\.parquet' (has changed|is gone)"):
        encoded.write(tmp_path / "out")
    assert not (tmp_path / "out").exists()
    if files_engine.engine is None:  # a cluster's other tasks may run on, and write into the hidden draft
        assert not list(tmp_path.glob("*out*"))


def die_once(marker, rows):
    """Kill this worker, unless one was killed before."""
    if not os.path.exists(marker):
        os.mkdir(marker)
        os.kill(os.getpid(), signal.SIGKILL)
    return np.zeros((1, rows.size))


def test_a_killed_dask_worker_changes_no_value(client, files, tmp_path):
    table = samples.table(0)
    files.engine = client
    encoder = ordered()
    encoded = table_of(encoder.fit_transform(files.frame(table)))
    blueprint = distenc.MeanEncoder(["day"], "y")._recipes().blueprints
    frame_of(encoded.extended(blueprint, [], partial(die_once, tmp_path / "killed"))).write(tmp_path / "out")
    client.wait_for_workers(2)
    assert (tmp_path / "killed").exists()
    assert_close(files.values(encoder, distenc.Files(tmp_path / "out")), oracle.training_values(encoder, table))


KILLED_ON_SPARK = """
import sys, functools, distenc
from pyspark.sql import SparkSession
from distenc.backends.files.frame import frame_of, table_of
from tests.backends.test_files import die_once, ordered
source, marker, output = sys.argv[1:]
spark = SparkSession.builder.master("local[2, 2]").config("spark.ui.enabled", "false").getOrCreate()  # two attempts
encoded = table_of(ordered().fit_transform(distenc.Files(source, engine=spark)))
blueprint = distenc.MeanEncoder(["day"], "y")._recipes().blueprints
frame_of(encoded.extended(blueprint, [], functools.partial(die_once, marker))).write(output)
"""


@pytest.mark.costly
def test_a_killed_spark_worker_changes_no_value(java, files, tmp_path):
    table = samples.table(0)
    source = table_of(files.frame(table)).place.path
    root = str(Path(__file__).parents[2])
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable, "PYTHONPATH": root}
    command = [sys.executable, "-c", KILLED_ON_SPARK, source, tmp_path / "killed", tmp_path / "out"]
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    assert (tmp_path / "killed").exists()
    assert_close(files.values(ordered(), distenc.Files(tmp_path / "out")), oracle.training_values(ordered(), table))


def test_a_cluster_without_a_folder_passes_only_so_much_through_the_driver(spark, files, monkeypatch):
    monkeypatch.setattr(runner, "budget_of", lambda session: Budget.current(on_this_machine=False))
    table = samples.table(0)
    files.engine = spark
    assert_close(files.train(ordered(), table), oracle.training_values(ordered(), table))
    monkeypatch.setattr(runner, "MOST_BYTES_THROUGH_DRIVER", 100)
    with pytest.raises(ValueError, match=r"through the driver.*work_dir"):
        files.train(ordered(), table)


def test_results_that_wait_in_files_go_with_the_frame(files, tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "MOST_HELD_BYTES", 0)
    monkeypatch.setattr(shelves, "SMALL_BYTES", 0)
    with distenc.set_options(work_dir=tmp_path / "work"):
        encoded = ordered().fit_transform(files.frame(samples.table(0)))
        assert_close(files.values(ordered(), encoded), files.values(ordered(), encoded))
    assert tree(tmp_path / "work")
    del encoded
    assert not tree(tmp_path / "work")


def test_a_pass_reads_only_its_columns_and_text_as_dictionaries(files, monkeypatch):
    schemas = []
    read_partition = pieces.Piece.read

    def recording(*arguments):
        table = read_partition(*arguments)
        schemas.append(table.schema)
        return table

    frame = files.frame({"k": ["a", "b"] * 5, "y": [0, 1] * 5, "other": ["x"] * 10}, [])
    monkeypatch.setattr(pieces.Piece, "read", recording)
    distenc.MeanEncoder(["k"], "y").fit(frame)
    assert schemas == [pa.schema({"k": pa.dictionary(pa.int32(), pa.string()), "y": pa.int64()})]


@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_columns_keep_their_types(files, tmp_path, output):
    texts = ["a", None, "é"] * 4
    table = pa.table(
        {
            "k": texts,
            "large": pa.array(texts, pa.large_string()),
            "bytes": pa.array(texts).cast(pa.binary()),
            "declared": pa.array(texts).dictionary_encode(),
            "small": pa.array(range(12), pa.uint8()),
            "zoned": pa.array(range(12), pa.timestamp("ns", "Europe/Oslo")),
            "tags": [["x"], None, []] * 4,
            "y": [0.5] * 12,
        }
    )
    write(tmp_path / "in.parquet", table, row_group_size=6)
    encoder = distenc.MeanEncoder(["k"], "y", dtype="float32")
    encoded = encoder.fit_transform(distenc.Files(tmp_path / "in.parquet"))
    encoded.write(tmp_path / output)
    assert (tmp_path / output).is_file() == (output == "out.parquet")
    expected = encoder.fit_transform(pq.read_table(tmp_path / "in.parquet"))
    for result in (pq.read_table(tmp_path / output), encoded.to_arrow()):
        assert result.schema.types == expected.schema.types
        assert result.to_pydict() == expected.to_pydict()


def test_a_column_is_not_taken_for_a_nested_field_with_the_same_path(tmp_path):
    nested = pa.array([None] * 2, pa.struct([("b", pa.string())]))
    write(tmp_path / "in.parquet", {"a.b": ["x", "y"], "a": nested})
    assert distenc.Files(tmp_path / "in.parquet").to_arrow().to_pydict() == {"a.b": ["x", "y"], "a": [None, None]}


@pytest.mark.parametrize("last_type", ["category", object])
@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_categoricals_whose_files_together_have_more_values_than_their_codes_hold(tmp_path, output, last_type):
    (tmp_path / "in").mkdir()
    values = [f"{number:03}" for number in range(300)]
    for number, type_ in enumerate(["category", "category", last_type]):
        pd.DataFrame({"k": values[100 * number :][:100]}).astype(type_).to_parquet(tmp_path / f"in/{number}.parquet")
    distenc.Files(tmp_path / "in").write(tmp_path / output)
    assert pq.read_table(tmp_path / output)["k"].to_pylist() == values


def test_a_value_that_the_other_files_type_cannot_hold_is_refused_by_name(tmp_path):
    write(tmp_path / "0.parquet", {"z": [2**53 + 1]})
    write(tmp_path / "1.parquet", {"z": [0.5]})
    with pytest.raises(distenc.DistencError, match=r"'z' of .*0\.parquet' holds int64"):
        distenc.Files(tmp_path).to_arrow()


def test_a_dictionary_that_its_writer_gave_up_on_is_read_as_text(tmp_path):
    rows = 50_000
    write(tmp_path / "in.parquet", {"few": ["a"] * rows, "many": [f"{row:040}" for row in range(rows)]})
    assert footers.read(footers.Place.of(tmp_path / "in.parquet")).dictionaries == {"few"}


def test_folder_names_are_columns(tmp_path):
    for folder in ("zip=007/day=2025-03-01/n=1", "zip=7/day=2025-03-02/n=__HIVE_DEFAULT_PARTITION__"):
        write(tmp_path / folder / "rows.parquet", {"y": [1]})
    assert distenc.Files(tmp_path).to_arrow().to_pydict() == {
        "y": [1, 1],
        "zip": ["007", "7"],
        "day": [dt.date(2025, 3, 1), dt.date(2025, 3, 2)],
        "n": [1, None],
    }
    assert distenc.Files(tmp_path / "zip=007").columns == ["y", "day", "n"]
    assert distenc.Files(tmp_path / "zip=007", columns=["zip"]).to_arrow().to_pydict() == {"zip": ["007"]}


def test_the_list_of_files_is_fixed_and_an_output_is_replaced_only_when_told(tmp_path):
    write(tmp_path / "in/0.parquet", day(0))
    frame = distenc.Files(tmp_path / "in")
    write(tmp_path / "in/1.parquet", day(1))
    frame.write(tmp_path / "out")
    with pytest.raises(ValueError, match=r"exists already\. Pass overwrite=True"):
        frame.write(tmp_path / "out")
    assert len(read(tmp_path / "out")) == 1
    distenc.Files(tmp_path / "in").write(tmp_path / "out", partition_by="t", overwrite=True)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["_DISTENC", "_SUCCESS", "t=0", "t=1"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: distenc.Files("absent"), "no file or folder 'absent'"),
        (lambda: distenc.Files("in", columns=["K"]), "no column 'K'. Did you mean 'k'"),
        (lambda: distenc.Files("in", engine="spark"), "engine must be a SparkSession"),
        (lambda: distenc.Files("table"), "is a Delta table"),
        (lambda: distenc.Files("rows.csv"), "is not Parquet"),
        (lambda: distenc.Files("in").write("in/out"), "overlaps the input"),
        (lambda: distenc.Files("in").write("out", partition_by="day"), "no column 'day'"),
    ],
)
def test_refusals(tmp_path, monkeypatch, call, message):
    monkeypatch.chdir(tmp_path)
    for name in ("in/0.parquet", "table/0.parquet", "table/_delta_log/0.json"):
        write(name, day(0))
    (tmp_path / "rows.csv").write_text("k,y,t\na,1,1\n")
    with pytest.raises(distenc.DistencError, match=message):
        call()
