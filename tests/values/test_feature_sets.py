"""`FeatureSet`: the values of its encoders, from one pass and in one model."""

import copy
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import distenc
from distenc import CatBoostEncoder, CountEncoder, FeatureSet, HistoryEncoder, MeanEncoder, TargetEncoder
from tests.support import feature_sets, samples
from tests.support.commands import files_with
from tests.support.engines import Lists, Pandas, Spark
from tests.support.feature_sets import SETS, scoring_values, training_values
from tests.support.oracle import assert_close
from tests.support.work import work_done

TABLE, NEW = samples.timed_table(0, 60), samples.timed_table(1, 70)[45:]
ROWS = pd.DataFrame({"k": list("abab"), "t": [1, 2, 3, 4], "known": [2, 3, 4, 5], "y": [1, 0, 0, 1], "v": 2})


@pytest.mark.parametrize("name", SETS)
def test_training_and_scoring(engine, name):
    features = SETS[name]()
    if getattr(engine, "plan", None) == "sql" and name in ("timed", "refreshed"):
        with pytest.raises(ValueError, match="half_life needs Spark's Arrow plan"):
            engine.train(features, TABLE)
        features.fit(TABLE)
    else:
        assert_close(engine.train(features, TABLE), training_values(features, TABLE))
    assert_close(engine.score(features, NEW), scoring_values(features, TABLE, NEW))


@pytest.mark.parametrize("name", ["timed", "unordered"])
@pytest.mark.parametrize("engine", ["pandas", "lists", "files", "spark-arrow"], indirect=True)
def test_a_plain_fit_with_large_keys(engine, name, tmp_path):
    with distenc.set_options(broadcast_rows=10, work_dir=tmp_path):
        features = SETS[name]().fit(engine.frame(TABLE))
        features.save(tmp_path / "model")
        for fitted in (distenc.load(tmp_path / "model"), pickle.loads(pickle.dumps(features))):
            assert_close(Lists().score(fitted, NEW), scoring_values(features, TABLE, NEW))


@pytest.mark.parametrize("name", ["timed", "mixed"])
def test_on_a_spark_cluster_without_a_work_folder(spark, tmp_path, monkeypatch, name):
    monkeypatch.setattr("distenc.backends.spark.session.on_this_machine", lambda _: False)
    features = SETS[name]()
    assert_close(Spark(spark, tmp_path, "arrow", True).train(features, TABLE), training_values(features, TABLE))


def test_folds_by_position_stay_with_rows_that_move(row_ordered_engine):
    features = feature_sets.mixed(fold_by=None)
    assert_close(row_ordered_engine.train(features, TABLE), training_values(features, TABLE))


@pytest.mark.parametrize("seed", range(8))
def test_any_pieces_in_order(seed):
    table, features = samples.timed_table(seed, 50).sort_by("t"), list(SETS.values())[seed % 3]()
    table = table.set_column(table.column_names.index("row"), "row", pa.array(range(50)))
    assert_close(Lists().train(features, table, samples.cuts(seed, 50, 7)), training_values(features, table))


@pytest.mark.parametrize("engine", ["pandas", "files", "dask-threads", "spark-arrow"], indirect=True)
def test_a_store_takes_nights_a_correction_and_a_deletion(engine, tmp_path):
    nights = (TABLE["t"].to_numpy() - 1) // 6
    batches = [TABLE.filter(pa.array(is_in)) for is_in in (nights < 3, nights == 3, nights == 4)]
    features, store, outputs = SETS["refreshed"](), distenc.ModelStore(tmp_path / "model"), []

    def keep(encoded):
        outputs.append(engine.values(features, encoded))

    store.fit(features, engine.frame(batches[0]), output=keep)
    wrong = batches[1].set_column(TABLE.column_names.index("age"), "age", pc.add(batches[1]["age"], 1))
    store.update(wrong, "first")
    with pytest.raises(ValueError, match="with other rows"):
        store.update(batches[1], "first")
    store.update(engine.frame(batches[1]), "first", replace=True, output=keep)
    report = store.update(engine.frame(batches[2]), "second", output=keep, max_unseen=1, until=40)
    assert (report.version, list(report.keys)) == (4, ["shop", "user", "city+shop"])
    assert store.update(batches[2], "second", until=40).status == "skipped"
    rows = np.concatenate([batch["row"] for batch in batches])
    assert_close(np.concatenate(outputs, axis=1), training_values(features, TABLE)[:, rows])
    assert_close(Pandas().score(store.load(), NEW), scoring_values(features, TABLE, NEW, until=40))

    user = TABLE["user"][0].as_py()
    store.forget({"user": [user]})
    assert not files_with(tmp_path / "model", user)
    assert store.rollback("second") == ["second"]
    assert store.load().batches_ == ["first"]


def test_batches_and_merges_of_encoders_with_and_without_an_order():
    first = feature_sets.mixed().partial_fit(TABLE[:20], "a").partial_fit(Lists().frame(TABLE[20:40]), "b")
    merged = first.merge(feature_sets.mixed().fit(TABLE[40:]))
    assert_close(Pandas().score(merged, NEW), scoring_values(merged, TABLE, NEW))
    with pytest.raises(ValueError, match="every encoder needs it"):
        first.partial_fit_transform(TABLE[40:])
    with pytest.raises(ValueError, match="different encoders"):
        first.merge(feature_sets.unordered().fit(TABLE[40:]))


@pytest.mark.parametrize("engine", ["pandas", "dask-threads", "spark-arrow"], indirect=True)
def test_it_takes_no_more_passes_than_one_encoder(engine):
    keys = {"columns": ["user", "shop"], "order_by": "t"}
    encoders = [CatBoostEncoder(target="y", **keys), CountEncoder(**keys), HistoryEncoder(values="age", **keys)]
    frame, runs = engine.frame(TABLE), []
    for encoder in (encoders[0], encoders[0], FeatureSet(encoders)):  # the first call may ask the executors for distenc
        with work_done(engine) as work:
            engine.collect(encoder.fit_transform(frame))
        runs.append(work.runs)
    assert runs[2] == runs[1] > 0


def test_its_encoders_stay_unfitted_and_fitted_copies_show_their_tables():
    given = [TargetEncoder(["k"], "y", smoothing=1), CountEncoder(["k"])]
    features = FeatureSet(iter(given)).fit(ROWS)
    assert repr(features) == f"FeatureSet({given!r})"
    assert not hasattr(given[0], "prior_")
    assert features.encoders_[0].prior_ == 0.5
    assert features.encoders_[1].table("k")["count"].tolist() == [2, 2]
    assert features.summary()[["encoder", "key", "categories"]].to_numpy().tolist() == [[0, "k", 2], [1, "k", 2]]
    assert features._repr_html_().count("<table>") == 2
    with pytest.raises(ValueError, match="its own label"):
        features.transform(ROWS)
    assert copy.deepcopy(features).encoders[0] is not given[0]


def test_a_pickle_holds_no_fit_that_an_encoder_came_with():
    fitted = CountEncoder(["k"]).fit(ROWS)
    assert not hasattr(pickle.loads(pickle.dumps(FeatureSet([fitted]))).encoders[0], "batches_")


LABELS = CatBoostEncoder(["k"], "y", order_by="t")
LATE = CatBoostEncoder(["k"], "y", order_by="t", label_time="known")


@pytest.mark.parametrize(
    ("first", "refused", "message", "honest"),
    [
        (LABELS, TargetEncoder(["k"], "y"), "both write 'k_te'", TargetEncoder(["k"], "y", prefix="f_")),
        (LABELS, CountEncoder(["k"], order_by="v"), "share one order_by", CountEncoder(["k"])),
        (LABELS, CountEncoder(["k"], order_by="t", refresh=2), "one refresh", CountEncoder(["k"], order_by=["t"])),
        (LABELS, CountEncoder(["k"], dtype="float32"), "one dtype", CountEncoder(["k"], dtype=np.float64)),
        (LABELS, CountEncoder([("k", "y")]), "'y' is also a key", MeanEncoder(["v"], "y")),
        (LATE, CountEncoder(["known"]), "'known' is also a key", CountEncoder(["v"])),
        (
            LABELS,
            HistoryEncoder(["k"], "y", order_by="t", outputs="ratio"),
            "leaks it",
            HistoryEncoder(["k"], "y", order_by="t"),
        ),
        (LATE, HistoryEncoder(["k"], "y", order_by="t"), "known at once", HistoryEncoder(["k"], "v", order_by="t")),
        (LABELS, FeatureSet([LATE]), "List its encoders", CountEncoder(["k"])),
    ],
)
def test_refusals_and_the_nearest_that_pass(first, refused, message, honest):
    with pytest.raises(distenc.DistencError, match=message):
        FeatureSet([first, refused]).fit(ROWS)
    features = FeatureSet([first, honest])
    assert list(features.fit_transform(ROWS))[len(ROWS.columns) :] == first.output_columns + honest.output_columns


@pytest.mark.parametrize("encoders", [[], LABELS, [LABELS] * 101])
def test_it_takes_a_list_of_some_encoders(encoders):
    with pytest.raises(distenc.DistencError, match="A FeatureSet takes"):
        FeatureSet(encoders).fit(ROWS)
