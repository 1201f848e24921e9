"""Work that must grow no faster than the job. These tests count steps and bytes, since a time would vary."""

import contextlib
import io
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc import CatBoostEncoder, MeanEncoder, TargetEncoder, kernels
from distenc.backends.spark import heap, transfer
from distenc.backends.spark.session import is_connect
from distenc.stats import arrow_columns
from distenc.values.late_labels import LateLabels
from tests.support import oracle, samples
from tests.support.engines import Pandas, Spark
from tests.support.oracle import assert_close


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("class_", [CatBoostEncoder, TargetEncoder])
@pytest.mark.parametrize("kind", ["dask", "arrow"])
def test_a_part_of_a_categorical_brings_only_its_own_categories(monkeypatch, kind, class_, ordered):
    random = np.random.default_rng(0)
    text = pd.Series(random.integers(3000, size=4000).astype(str)).mask(random.random(4000) < 0.1)
    rows = pd.DataFrame({"k": pd.Categorical(text, ordered=ordered), "y": random.random(4000)})
    expected = class_(["k"], "y").fit_transform(rows.assign(k=text))["k_te"]
    encode, hashed = kernels.index._Bytes._encode_chunk, []

    def counting(self, chunk, *rest):
        hashed.append(len(chunk))
        return encode(self, chunk, *rest)

    monkeypatch.setattr(kernels.index._Bytes, "_encode_chunk", counting)
    if kind == "dask":
        values = class_(["k"], "y").fit_transform(dd.from_pandas(rows, 40))["k_te"].compute(scheduler="sync")
    else:
        table = pa.Table.from_batches(pa.Table.from_pandas(rows).to_batches(100))
        values = class_(["k"], "y").fit_transform(table)["k_te"].to_numpy()
    assert_close(values, expected)
    assert sum(hashed) < 8 * len(rows)  # all categories for each part would be over 20 times the rows, in each pass


@pytest.mark.parametrize("missing", ["prior", "error"])
def test_a_categorical_is_not_decoded_to_find_its_nulls(monkeypatch, missing):
    """As text, the rows would take 3 GiB."""
    decode = arrow_columns.decoded

    def only_if_small(column):
        assert len(column) < 3000 or not pa.types.is_dictionary(column.type)
        return decode(column)

    for name, module in list(sys.modules.items()):
        if name.startswith("distenc.") and vars(module).get("decoded") is decode:
            monkeypatch.setattr(module, "decoded", only_if_small)
    column = pa.DictionaryArray.from_arrays(np.zeros(3000, np.int8), pa.array(["x" * 2**20]))
    table, encoder = pa.table({"k": column, "y": np.ones(3000)}), CatBoostEncoder(["k"], "y", missing=missing)
    assert_close([encoder.fit_transform(table)["k_te"], encoder.transform(table)["k_te"]], np.ones(6000))


def test_a_null_or_nan_among_a_dictionarys_values_is_missing():
    column = pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, None]), pa.array([1.5, np.nan, None]))
    encoded = MeanEncoder(["k"], "y", missing="null").fit_transform(pa.table({"k": column, "y": [1] * 4}))
    assert encoded["k_te"].to_pylist() == [1, None, None, None]


def test_labels_with_long_waits_are_not_sent_from_every_partition_to_every_other(monkeypatch):
    take, messages = LateLabels.take, []
    monkeypatch.setattr(LateLabels, "take", lambda *given: messages.append(1) or take(*given))
    partitions, random = 100, np.random.default_rng(0)
    times = np.arange(300 * partitions)
    rows = pd.DataFrame({"k": times % 7, "y": times % 3, "t": times, "known": random.integers(times, len(times))})
    encoder = CatBoostEncoder(["k"], "y", order_by="t", label_time="known")
    with dask.config.set(scheduler="sync"):
        values = encoder.fit_transform(dd.from_pandas(rows, partitions))["k_te"].compute()
    assert len(messages) < 20 * partitions  # directly, about 50 times
    assert_close(values, encoder.fit_transform(rows)["k_te"])


def test_no_window_over_a_large_keys_folds_runs_to_its_end(spark, tmp_path):
    """Spark adds such a frame up afresh for each row."""
    frame = Spark(spark, tmp_path, "sql", ansi=True).frame(samples.table(0))
    options = distenc.set_options(broadcast_rows=0, work_dir=tmp_path, spark_plan="sql")
    with options, contextlib.redirect_stdout(io.StringIO()) as plan:
        TargetEncoder(["city"], "y", fold_by="row").fit_transform(frame).explain()
    assert "unboundedpreceding" in plan.getvalue()
    assert "unboundedfollowing" not in plan.getvalue()


@pytest.fixture
def small_heap(spark, monkeypatch):
    """The heap seems to have room for 100 categories."""
    if is_connect(spark):
        pytest.skip("a Connect server's heap is out of sight")
    monkeypatch.setattr(heap, "LEAST_WATCHED", 1)
    monkeypatch.setattr(heap, "_bytes", lambda _: (100 * heap.BYTES_PER_ROW,) * 2)
    monkeypatch.setattr(heap, "_broadcasts", {})


def test_models_past_the_drivers_heap_are_joined_from_files(spark, tmp_path, small_heap, monkeypatch):
    data, engine = {"k": range(60), "y": range(60)}, Spark(spark, tmp_path, "sql", ansi=True)
    first, second = (MeanEncoder(["k"], "y").fit(Pandas().frame(data)) for _ in range(2))
    frame = engine.frame(data)
    in_use = [first.transform(frame), first.transform(frame)]
    with monkeypatch.context() as patch, pytest.raises(ValueError, match=r"room for only about 40 .*driver.memory"):
        patch.setattr("distenc.backends.spark.session.on_this_machine", lambda _: False)
        second.transform(frame)
    in_use.append(second.transform(frame))
    assert [bool(encoder._models.work_folders) for encoder in (first, second)] == [False, True]
    for scored in in_use:
        assert_close(engine.values(first, scored), data["y"])


@pytest.mark.parametrize("scheme", ["ordered", "fold-column"])
def test_a_fit_on_a_crowded_heap_gives_the_same_model_in_memory(spark_engine, small_heap, monkeypatch, scheme):
    monkeypatch.setattr("distenc.backends.spark.sql.gather._ALLOWANCE", 20)
    train, encoder = samples.table(0, rows=300), samples.SCHEMES[scheme]()
    encoder.columns = ["user"]
    assert_close(spark_engine.train(encoder, train), oracle.training_values(encoder, train))
    assert len(encoder.table("user")) > 100


def test_a_second_transform_sends_no_table_again(spark_engine, monkeypatch):
    table = samples.table(0)
    encoder = distenc.MeanEncoder(["shop", "user"], "y").fit(table)
    first = spark_engine.score(encoder, table)
    monkeypatch.delattr(transfer, "send")
    assert_close(spark_engine.score(encoder, table), first)
    scored = encoder.transform(spark_engine.frame(table)).drop(*encoder.output_columns)
    assert_close(spark_engine.values(encoder, encoder.transform(scored)), first)
