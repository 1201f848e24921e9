"""A work folder lasts while something refers to it, and no longer."""

import copy
import gc
import pickle
import threading
import time
from pathlib import Path

import cloudpickle
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Event

import distenc
from distenc import CatBoostEncoder, MeanEncoder
from distenc.backends.spark import lifetimes
from distenc.backends.spark.session import is_connect
from distenc.storage import work_folders
from distenc.storage.places import Place
from tests.support.oracle import assert_close


@pytest.fixture
def work(tmp_path, monkeypatch):
    """Every key is large. Gives the work_dir."""
    monkeypatch.setattr(lifetimes, "COLLECTOR_REST", 0)
    with distenc.set_options(broadcast_rows=0, work_dir=tmp_path / "work"):
        yield Place.of(tmp_path / "work")


def day(number):
    return {"k": ["a", "b"], "y": [0, 0], "t": [number, number]}


def strict():
    return CatBoostEncoder(["k"], "y", order_by="t", prior=1, min_count=1)


def settled(work, expected):
    """The folders that are left once the engine has noticed what Python has let go of, which takes it a moment."""
    for _ in range(100):
        gc.collect()
        work_folders.sweep()
        if len(work.names()) <= expected:
            break
        time.sleep(0.1)
    return len(work.names())


@pytest.mark.parametrize("store", ["", "memory://"])
def test_each_batch_frees_the_folder_of_the_one_before(tmp_path, store):
    work = Place.of(f"{store}{tmp_path}/work")
    strict().fit(pd.DataFrame(day(0))).save(tmp_path / "model")
    with distenc.set_options(broadcast_rows=0, work_dir=work.url):
        encoder = distenc.load(tmp_path / "model")
        for number in range(1, 6):
            encoder.partial_fit(pd.DataFrame(day(number)))
            assert len(work.names()) == 1
        assert_close(encoder.transform(pd.DataFrame(day(9)))["k_te"], [1 / 7] * 2)
    del encoder
    assert settled(work, 0) == 0


def test_a_frame_that_is_made_from_a_result_keeps_its_folders_until_it_goes(distributed_engine, work):
    engine, encoder = distributed_engine, strict()
    encoder.fit(engine.frame(day(0), []))
    trained = encoder.partial_fit_transform(engine.frame(day(1), []))[["row", "k_te"]]
    scored = encoder.transform(engine.frame(day(9), []))[["row", "k_te"]]
    del encoder
    for _ in range(3):
        gc.collect()
        work_folders.sweep()
        time.sleep(0.5)
    assert_close(engine.values(strict(), trained), [1 / 2] * 2)
    assert_close(engine.values(strict(), scored), [1 / 3] * 2)
    del trained, scored
    engine.collect(engine.frame(day(0), []))  # Spark remembers its last query
    assert settled(work, 0) == 0


@pytest.mark.smoke
def test_ordered_fits_on_spark_leave_no_folders_behind(spark_engine, work):
    frame = spark_engine.frame({"k": ["a", "a"], "y": [0, 0], "t": [0, 1]}, [])
    with distenc.set_options(broadcast_rows=1000):
        encoder = strict()
        for _ in range(3):
            trained = encoder.fit_transform(frame)
    assert settled(work, 1) == 1
    assert_close(spark_engine.values(encoder, trained), [1, 0.5])


def test_staged_rows_go_with_their_result_without_another_fit(spark, work):
    with distenc.set_options(broadcast_rows=1000):
        trained = strict().fit_transform(spark.createDataFrame(pd.DataFrame(day(0) | {"t": [0, 1]})))
    lifetimes.sweep_after_collected()
    assert work.files()
    del trained
    for _ in range(100):
        spark.range(1).collect()  # Spark remembers its last query
        gc.collect()
        if not is_connect(spark):
            lifetimes.collect_garbage(spark._jvm)
        lifetimes.sweep_after_collected()
        if not work.names():
            break
        time.sleep(0.1)
    assert not work.names()
    assert "distenc-work-folders" in [thread.name for thread in threading.enumerate()]


def test_staged_rows_go_when_their_fit_fails(spark, work):
    frame = spark.createDataFrame(pd.DataFrame(day(0) | {"y": [0, float("inf")]}))
    with pytest.raises(ValueError, match="inf") as raised:
        strict().fit_transform(frame)
    assert raised.traceback  # which refers to the pieces
    assert not work.names()


def test_staged_rows_on_this_machine_are_private(spark, work):
    trained = strict().fit_transform(spark.createDataFrame(pd.DataFrame(day(0) | {"t": [0, 1]})))
    (folder,) = {file.parent for file in Path(work.path).rglob("*.inputs")}
    assert (folder.stat().st_mode & 0o077 == 0) is not is_connect(spark)
    assert trained.count() == 2


@pytest.mark.parametrize("holder", ["view", "join", "rdd"])
def test_what_spark_makes_of_a_result_keeps_its_folder(spark_engine, work, holder):
    spark, frame = spark_engine.session, spark_engine.frame({"k": ["a", "a"], "y": [0, 0], "t": [0, 1]}, [])
    if holder == "rdd" and is_connect(spark):
        pytest.skip("a Connect server's lazy checkpoint is out of sight")
    trained = strict().fit_transform(frame).select("row", "k_te")
    if holder == "view":
        trained.createTempView("kept")
    elif holder == "join":
        kept = frame.select("row").join(trained, "row").select("*")
    else:
        kept = trained.localCheckpoint(eager=False)
    del trained
    try:
        spark.range(1).collect()  # Spark remembers its last query
        for _ in range(4):
            gc.collect()
            work_folders.sweep()
            time.sleep(0.5)
        assert_close(spark_engine.values(strict(), spark.table("kept") if holder == "view" else kept), [1, 0.5])
    finally:
        spark.catalog.dropTempView("kept")


@pytest.mark.parametrize("partitions", [1, 2])
def test_a_result_that_only_dasks_scheduler_holds_keeps_its_folder(client, work, partitions):
    def held_back(partition):
        Event(f"go {partitions}").wait(60)
        return partition

    rows = dd.from_pandas(pd.DataFrame(day(0)), partitions)
    encoder = MeanEncoder(["k"], "y").fit(rows)
    running = client.persist(encoder.transform(rows.map_partitions(held_back, meta=rows._meta)))
    del encoder
    for _ in range(3):  # at first, the graph is still on its way
        gc.collect()
        work_folders.sweep()
        assert len(work.names()) == 1
        time.sleep(0.5)
    Event(f"go {partitions}", client).set()
    assert client.compute(running["k_te"]).result().tolist() == [0, 0]
    del running
    assert settled(work, 0) == 0


def test_a_pickled_dask_result_keeps_its_folder(work):
    rows = dd.from_pandas(pd.DataFrame(day(0)), 2)
    pickled = cloudpickle.dumps(MeanEncoder(["k"], "y").fit_transform(rows))
    gc.collect()
    work_folders.sweep()
    assert pickle.loads(pickled)["k_te"].compute().tolist() == [0, 0]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_copy_or_a_pickle_keeps_the_folder(work, clone):
    kept = clone(MeanEncoder(["k"], "y").fit(dd.from_pandas(pd.DataFrame(day(0)), 1)))
    gc.collect()
    work_folders.sweep()
    encoder = pickle.loads(kept) if isinstance(kept, bytes) else kept
    assert encoder.transform(pd.DataFrame(day(0)))["k_te"].tolist() == [0, 0]
