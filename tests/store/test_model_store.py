"""The scheduled job from Python, on every kind of frame, and beside the command line and plain saves."""

import datetime as dt
import pickle
import shutil
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable

import distenc
from distenc import CatBoostEncoder, ModelStore, TargetEncoder
from distenc.cli import main
from distenc.storage.model_folders import ModelFolder
from tests.storage.test_model_folders import SAVED, SAVED_ROWS
from tests.support import oracle, samples
from tests.support.commands import before_first_call, day, files_with, read, tree, write
from tests.support.engines import Pandas
from tests.support.oracle import assert_close
from tests.support.warned import warned


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def strict(**more):
    return CatBoostEncoder(["k"], "y", order_by="t", prior=1, min_count=1, **more)


def frame(number, **columns):
    return pd.DataFrame(day(number) | columns)


def counts(store, version=None):
    return store.load(version).table("k").iloc[:, 1].tolist()


@pytest.fixture
def store():
    """It holds day 0 from its fit, and day 1 as a batch."""
    store = ModelStore("m")
    store.fit(strict(), frame(0))
    store.update(frame(1), 1, output="out/1")
    return store


@pytest.mark.parametrize("timing", [{}, {"label_delay": 7}], ids=["plain", "late labels"])
def test_a_schedule_with_a_retry_and_a_correction(engine, timing):
    rows = samples.table(0)
    days = [rows.filter(pa.array(rows["t"].to_numpy() // 15 == number)) for number in range(3)]
    encoder = CatBoostEncoder(["user", ("city", "shop")], "y", order_by="t", prior=0.5, **timing)
    store = ModelStore("m")
    store.fit(encoder, Pandas().frame(days[0]), output="train/0")
    store.update(Pandas().frame(days[1][3:]), 1)
    report = store.update(engine.frame(days[2]), 2, output="train/2")
    assert (report.status, report.version, report.rows, report.late_rows) == ("done", 3, len(days[2]), 0)
    assert store.update(Pandas().frame(days[2]), 2, output="train/2").status == "skipped"
    assert store.update(engine.frame(days[1]), 1, output="train/1", replace=True).outdated == ["2"]
    assert store.update(Pandas().frame(days[2]), 2, output="train/2", replace=True).outdated == []
    trained = pa.concat_tables(read(f"train/{number}").select(["row", *encoder.output_columns]) for number in range(3))
    assert_close(Pandas().values(encoder, trained.to_pandas()), oracle.training_values(encoder, rows))
    assert_close(Pandas().score(store.load(), rows), oracle.scoring_values(encoder, rows, rows))


def test_late_rows_get_null_and_a_function_gets_the_frame(engine, store):
    given = []
    batch = {"k": ["a", "a", "new"], "y": [0, 0, 0], "t": [1, 2, 3]}
    with warned("1 row is behind"):
        report = store.update(engine.frame(batch), 2, output=given.append, late_rows="count", max_unseen=0.5)
    assert_close(engine.values(store.load(), given[0]), [[np.nan, 1 / 5, 1]])
    assert (report.late_rows, len(report.warnings)) == (1, 1)
    assert report.keys == {"k": {"categories": 2, "unseen_share": 1 / 3, "missing_share": 0}}


def test_a_lazy_polars_frame_and_a_named_index(store):
    store.update(pl.LazyFrame(day(2) | {"day": [2] * 4}), 2, output="train/day=2", max_unseen=0)
    store.update(frame(3).rename_axis("id"), 3, output="3.csv")
    assert read("train").select(["k_te", "day"]).to_pydict() == {"k_te": [1 / 4] * 4, "day": [2] * 4}
    assert list(pd.read_csv("3.csv")) == ["k", "y", "t", "k_te", "id"]


@pytest.mark.parametrize("timing", [{}, {"label_delay": 1, "half_life": 3}], ids=["plain", "late labels"])
@pytest.mark.parametrize("library", ["dask", "spark"])
def test_an_update_reads_its_batch_no_more_often_than_the_encoder_does(request, tmp_path, library, timing):
    log = tmp_path / "reads"

    def noted(rows):
        with log.open("a") as file:
            file.write("." * len(rows))
        return rows

    if library == "dask":
        batch = dd.from_pandas(frame(2), npartitions=1).map_partitions(noted, meta=frame(2)[:0])
    else:
        rows = request.getfixturevalue("spark").createDataFrame(frame(2))
        batch = rows.mapInArrow(lambda batches: map(noted, batches), rows.schema)
    store = ModelStore("m")
    store.fit(encoder := strict(**timing), pd.concat([frame(0), frame(1)]))
    encoded = encoder.partial_fit_transform(batch)
    encoded.compute() if library == "dask" else encoded.collect()
    by_encoder = len(log.read_text())
    log.unlink()
    store.update(batch, 2, output="out")
    assert 0 < len(log.read_text()) <= by_encoder


def test_python_and_the_command_take_turns(store, capsys):
    for number in (1, 2):
        write(f"{number}.parquet", day(number))
        main(f"update {number}.parquet --model m --batch-id {number} --output out/{number}".split())
    assert store.update(frame(2), 2, output="out/2").status == "skipped"
    assert store.update(frame(1, y=[1, 1]), 1, replace=True).outdated == ["1", "2"]
    main(["inspect", "out/1"])
    assert "Batch: 1" in capsys.readouterr().out
    assert (store.rollback(2), store.rollback(2), store.versions()) == (["2"], [], [1, 2, 3, 4, 5])
    assert store.load().table("k")[["count", "sum"]].to_numpy().tolist() == [[3, 2]]


@pytest.mark.parametrize("sample", ["format-1", "format-2", "format-3"])
def test_a_folder_of_each_format_goes_on(sample):
    store = ModelStore(shutil.copytree(SAVED / sample, "m"))
    before = sum(counts(store))
    rows = pa.table(SAVED_ROWS | {"t": [5, 6, 7, 8]})
    store.update(rows, "third")
    store.update(rows[1:], "third", replace=True)
    assert sum(counts(store)) == before + 3


def test_a_retry_with_other_rows_fails_but_not_after_a_forget(store):
    store.update(two_users := frame(2, k=list("aabb")), 2)
    with pytest.raises(ValueError, match=r"other rows than the frame has now.*replace=True"):
        store.update(two_users.assign(y=1), 2)
    with pytest.raises(ValueError, match="other rows"):
        store.update(pd.concat([two_users, two_users.assign(y=np.nan)]), 2)
    store.forget({"k": ["b"]})
    assert store.update(two_users, 2).status == "skipped"
    with pytest.raises(ValueError, match="replace=True"):
        store.update(two_users.assign(y=1), 2)


def test_a_retry_writes_a_missing_output_or_fails(store):
    store.update(frame(2), 2)
    calls = []
    for _ in range(2):
        store.update(frame(2), 2, output=calls.append)
    assert [call["k_te"].tolist() for call in calls] == [[1 / 4] * 4]
    shutil.rmtree("out/1")
    before = tree("m")
    with pytest.raises(ValueError, match="other rows"):
        store.update(frame(1, y=[1, 1]), 1, output="out/1")
    store.update(frame(1), 1, output="out/1")
    assert (read("out/1")["k_te"].to_pylist(), tree("m")) == ([1 / 2] * 2, before)
    with pytest.raises(ValueError, match="exists already"):
        store.update(frame(2), 2, output="out/1")
    ModelStore("m", keep_batches=0).update(frame(3), 3)
    with pytest.raises(ValueError, match="'out/3' lacks its rows"):
        store.update(frame(3), 3, output="out/3")


def test_a_retry_trusts_only_the_whole_output_of_the_batch_that_the_model_holds(store, monkeypatch):
    Path("empty.csv").touch()
    with pytest.raises(ValueError, match="exists already"):
        store.update(frame(1), 1, output="empty.csv")
    (part,) = Path("out/1").glob("part*")
    part.unlink()
    assert store.update(frame(1), 1, output="out/1").status == "done"
    store.update(corrected := frame(1, y=[1, 1]), 1, replace=True)
    assert store.update(corrected, 1, output="out/1").status == "done"
    before_first_call(monkeypatch, ModelFolder, "save", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        store.update(frame(1), 1, output="out/1", replace=True)
    assert store.update(corrected, 1, output="out/1").status == "done"
    assert read("out/1")["y"].to_pylist() == [1, 1]
    assert store.update(corrected, 1, output="out/1").status == "skipped"


def test_an_empty_batch_must_be_asked_for(store):
    with pytest.raises(ValueError, match=r"no rows in the frame.*allow_empty=True"):
        store.update(frame(2)[:0], 2, output="out/2")
    assert not Path("out/2").exists()
    for replace in (False, True):
        with pytest.raises(ValueError, match="no rows in the frame"):
            store.update(frame(1)[:0], 1, output="out/1", replace=replace)
    store.update(frame(2, y=[None] * 4), "unlabelled")
    assert store.update(frame(2)[:0], 2, allow_empty=True).rows == 0
    store.fit(strict(refresh=1), frame(1, t=[0, 1]), overwrite=True)
    assert store.update(frame(2)[:0], 3, until=3).status == "done"


def clicks(seed, times, users=300):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {"k": random.integers(users, size=len(times)), "y": random.random(len(times)) < 0.3, "t": times}
    )


BUSY = clicks(1, np.arange(100, 300))
BY_DATE = clicks(1, [100] * 6, users=2)
FEW_USERS = clicks(1, np.arange(100, 900), users=8)


def before_its_labels(rows):
    return rows.assign(y=rows["y"].where(np.arange(len(rows)) % 3 > 0).astype(float))


@pytest.mark.parametrize("output", [None, "out"])
@pytest.mark.parametrize(
    ("timing", "first", "second"),
    [
        ({}, BUSY, BUSY[::-1]),
        ({}, BUSY[:1], BUSY[:1]),
        ({}, BY_DATE, BY_DATE),
        ({}, before_its_labels(BUSY), BUSY),
        ({}, before_its_labels(BY_DATE), BY_DATE),
        ({"label_delay": 50, "half_life": 20}, before_its_labels(BUSY), BUSY),
        ({}, BUSY, pd.concat([BUSY, clicks(2, np.arange(300, 400))])),
        ({}, BY_DATE, pd.concat([BY_DATE, clicks(2, [101] * 40, users=2)])),
        ({}, BUSY, BUSY[1:]),
    ],
    ids=["same", "one row", "same date", "late labels", "late by date", "waiting", "two days", "two dates", "a part"],
)
def test_a_batch_under_another_id_is_refused(timing, first, second, output):
    store = ModelStore("m")
    store.fit(strict(**timing), clicks(0, np.arange(100)))
    store.update(first, "monday")
    with pytest.raises(ValueError, match=r"as batch 'monday'.*replace=True"):
        store.update(second, "again", output=output)
    store.update(second, "monday", replace=True)
    whole = strict(**timing).fit(pd.concat([clicks(0, np.arange(100)), second]))
    assert_close(Pandas().score(store.load(), second), Pandas().score(whole, second))


@pytest.mark.parametrize(
    ("first", "second", "second_id"),
    [
        (FEW_USERS, FEW_USERS, "again"),
        (BUSY, BUSY, "again"),
        (before_its_labels(BUSY), BUSY, "again"),
        (BY_DATE, BY_DATE, "2025-3-1"),
    ],
)
def test_a_batch_under_another_id_is_refused_without_a_clock(first, second, second_id):
    store = ModelStore("m")
    store.fit(TargetEncoder(["k"], "y"), clicks(0, np.arange(100)))
    store.update(first, dt.date(2025, 3, 1))
    with pytest.raises(ValueError, match="as batch '2025-03-01'"):
        store.update(second, second_id)


PANEL = pd.DataFrame({"k": np.arange(500), "y": 0, "t": 100})


@pytest.mark.parametrize("encoder", [strict, lambda: TargetEncoder(["k"], "y")], ids=["clock", "no clock"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (BY_DATE, BY_DATE.assign(t=99)),
        (PANEL, PANEL.assign(t=101)),
        (BY_DATE, clicks(2, [100] * 40, users=2)),
        (BUSY, clicks(2, np.arange(100, 300))),
    ],
    ids=["quiet days", "a quiet panel", "more of the same date", "another source"],
)
def test_other_rows_with_like_sums_pass(encoder, first, second):
    store = ModelStore("m")
    store.fit(encoder(), clicks(0, np.arange(99)))
    store.update(first, 1)
    store.update(second, 2)
    assert sum(counts(store)) == 99 + len(first) + len(second)


def hourly(hours, *later_times):
    return {
        "k": ["a"] * (len(hours) + len(later_times)),
        "y": [1] * (len(hours) + len(later_times)),
        "t": [*hours, *later_times],
    }


def test_one_row_may_not_wipe_a_fit(engine):
    encoder = CatBoostEncoder(["k"], "y", order_by="t", half_life=24)
    plan = "arrow" if getattr(engine, "plan", None) else "auto"  # the SQL plan does not fade
    refusal = "no row between 199 and 240000, and 1 row moves"
    with distenc.set_options(spark_plan=plan), pytest.raises(ValueError, match=refusal):
        encoder.fit(engine.frame(hourly(range(200), 240_000)))


@pytest.mark.parametrize("method", ["fit_transform", "partial_fit", "partial_fit_transform", "update"])
@pytest.mark.parametrize(
    "batch",
    [hourly(range(200, 204), 240_000), hourly(range(240_000, 240_005)), hourly([], 500)],
    ids=["one of five", "all five", "a short way"],
)
def test_a_few_rows_may_not_wipe_the_memory_unless_the_gap_is_real(method, batch):
    store = ModelStore("m")
    store.fit(encoder := strict(half_life=24), history := pd.DataFrame(hourly(range(200))))
    rows = pd.concat([history, pd.DataFrame(batch)]) if method == "fit_transform" else pd.DataFrame(batch)
    call = (
        (lambda **more: store.update(rows, 1, **more))
        if method == "update"
        else lambda **more: getattr(encoder, method)(rows, **more)
    )
    with pytest.raises(ValueError, match=r"fade to nothing.*max_gap"):
        call()
    assert counts(store) == encoder.table("k")["count"].tolist() == [200]
    call(max_gap=240_000)


@pytest.mark.parametrize(
    "batches",
    [
        [hourly(range(200)), hourly(range(5000, 5100))],
        [hourly(range(200)), hourly([], 400)],
        [hourly([24 * night] * 3) for night in range(0, 1200, 20)],
        [hourly([1, 2], 3000)],
    ],
    ids=["a reopening", "a pause", "rare small batches", "an example"],
)
def test_honest_gaps_pass(batches):
    encoder = strict(half_life=24)
    for batch in batches:
        encoder.partial_fit(pd.DataFrame(batch))
    assert encoder.table("k")["count"].tolist() == [sum(len(batch["t"]) for batch in batches)]


def test_a_whole_batch_far_ahead_is_added_with_a_warning():
    store = ModelStore("m")
    store.fit(strict(half_life=24), pd.DataFrame(hourly(range(200))))
    with warned("no row between 199 and 240000"):
        store.update(pd.DataFrame(hourly(range(240_000, 240_100))), 1)


def test_a_save_through_a_copy_loses_no_batch(store):
    copied = distenc.load(shutil.copytree("m", "copy"))
    copied.save(shutil.copytree("m", "another"))
    store.update(frame(2), 2)
    with pytest.raises(FileExistsError, match="holds batch '2'"):
        copied.save("m")


def test_a_new_fit_still_deletes_what_was_forgotten(store):
    store.update(frame(2, k=["a", "a", "gone", "gone"]), 2)
    store.load().forget({"k": ["gone"]}).fit(frame(0)).save("m")
    assert not files_with("m", "gone")


def test_a_plain_save_overwrites_no_later_batch(store):
    store.fit(fitted := strict(), frame(0), overwrite=True)
    loaded = store.load()
    store.update(frame(2), 2)
    for stale in (fitted, loaded, pickle.loads(pickle.dumps(loaded)), loaded.forget({"k": ["a"]})):
        with pytest.raises(FileExistsError, match="Another writer"):
            stale.save("m")
    assert counts(store) == [5]


def test_plain_saves_keep_the_batches_replaceable(store):
    store.load().save("m")
    pickle.loads(pickle.dumps(store.load())).save("m")
    encoder = store.load().partial_fit(frame(2, k=list("aaab")), 2).prune(2)
    encoder.partial_fit_transform(frame(3), 3)
    encoder.save("m")
    encoder.prune(1).save("m")
    assert store.update(frame(1, y=[1, 1]), 1, replace=True).outdated == ["1", "3"]
    assert store.load().table("k")[["k", "count", "sum"]].to_numpy().tolist() == [["a", 14, 2]]


@pytest.mark.parametrize("broadcast_rows", [0, 100])
def test_forgetting_and_saving_deletes_everywhere(store, broadcast_rows):
    store.update(frame(2, k=["a", "a", "gone", "gone"]), 2)
    with distenc.set_options(broadcast_rows=broadcast_rows):
        encoder = store.load().partial_fit(frame(0, k=["gone"], t=[3]), 3).forget({"k": ["gone"]})
        with pytest.raises(ValueError, match=r"its pickle does not say which.*ModelStore.forget"):
            pickle.loads(pickle.dumps(encoder)).save("m")
        encoder.save("m")
        assert encoder.transform(pd.DataFrame({"k": ["a"]}))["k_te"].tolist() == [1 / 6]
    assert not files_with("m", "gone")
    assert [counts(store, version) for version in store.versions()] == [[1], [3], [5], [5]]
    store.update(frame(0, t=[1]), 1, replace=True)
    assert (counts(store), store.load().batches_) == ([4], ["1", "2", 3])


@pytest.mark.parametrize(("output", "format_"), [("lost", None), ("lost.csv", None), ("table", "delta")])
def test_the_loser_of_a_race_takes_its_output_back(store, monkeypatch, output, format_):
    before_first_call(monkeypatch, ModelFolder, "save", lambda: store.update(frame(2), 2))
    with pytest.raises(FileExistsError, match="Another writer"):
        store.update(frame(3), 3, output=output, output_format=format_)
    assert not (DeltaTable(output).file_uris() if format_ else list(Path().glob("*lost*")))
    assert store.update(frame(3), 3, output=output, output_format=format_).status == "done"


def test_the_loser_of_a_race_puts_back_what_it_replaced(store, monkeypatch):
    before = tree("out")
    before_first_call(monkeypatch, ModelFolder, "save", lambda: store.update(frame(2), 2))
    with pytest.raises(FileExistsError):
        store.update(frame(1, y=[1, 1]), 1, output="out/1", replace=True)
    assert tree("out") == before


def test_the_loser_leaves_an_output_that_is_the_winners_too(store, monkeypatch):
    before_first_call(monkeypatch, ModelFolder, "save", lambda: store.update(frame(2), 2, output="out/2"))
    with pytest.raises(FileExistsError):
        store.update(frame(2), 2, output="out/2")
    assert read("out/2")["k_te"].to_pylist() == [1 / 4] * 4


def test_a_function_that_fails_leaves_the_model_as_it_was(store):
    with pytest.raises(ZeroDivisionError):
        store.update(frame(2), 2, output=lambda encoded: 1 / 0)
    assert store.versions() == [1, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda store: store.fit(strict(), frame(0)), "holds a model. Pass overwrite=True"),
        (lambda store: store.fit(frame(0), strict()), "takes an encoder"),
        (lambda store: store.update(frame(2), None), "batch_id must be"),
        (lambda store: store.update(frame(2), 2, output="m/out"), "overlap"),
        (lambda store: store.update(frame(2), 2, output=7), "output must be a path"),
        (lambda store: store.update(frame(2), 2, output="x", output_format="json"), "on Spark"),
        (lambda store: store.update(frame(2), 2, output=print, partition_by="k"), "need a path"),
        (lambda store: store.update(frame(2, note=[1, "a", 2, 3]), 2, output="x"), "cannot be written"),
        (lambda store: store.update(frame(2), 2, partition_by="k"), "need a path"),
        (lambda store: store.update(frame(1), 1, replace="False"), "True or False"),
        (lambda store: store.update(frame(2), 2, late_rows="drop"), "late_rows"),
        (lambda store: store.update(frame(2), 2, max_unseen=2), "a share from 0 to 1"),
        (lambda store: store.update(frame(2, k=list("abcd")), 2, max_unseen=0.5), "max_unseen 0.5 allows"),
        (lambda store: store.update(frame(2), 2, replace=True), "drop replace=True"),
        (lambda store: store.forget({"y": [0]}), "No key has the column"),
        (lambda store: store.rollback(9), "holds no batch '9'"),
        (lambda store: ModelStore("absent").update(frame(2), 2), "no saved model"),
        (lambda store: ModelStore("m", keep_versions=1), "keep_versions"),
    ],
)
def test_refusals_change_nothing(store, call, message):
    before = tree()
    with pytest.raises(distenc.DistencError, match=message):
        call(store)
    assert tree() == before
