"""What is particular to Dask: laziness, the graph's shape, partitions and `map_partitions`."""

import datetime as dt
import inspect
import itertools
from decimal import Decimal

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import distenc
from distenc import CatBoostEncoder, MeanEncoder, TargetEncoder
from tests.support import oracle, samples
from tests.support.engines import Dask, Pandas, from_parts
from tests.support.oracle import assert_close
from tests.support.work import work_done


def counting_reads(frame, partitions):
    reads = []

    def read(number):
        reads.append(number)
        return frame.iloc[number * len(frame) // partitions : (number + 1) * len(frame) // partitions]

    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(read)(number) for number in range(partitions)], frame.iloc[:0]), reads


@pytest.mark.parametrize("keys", [samples.KEYS[:1], samples.KEYS])
def test_one_pass_serves_all_keys_and_results_are_lazy(keys):
    frame, reads = counting_reads(Pandas().frame(samples.table(0)), 4)
    ordered, folded = CatBoostEncoder(keys, "y", order_by="row"), TargetEncoder(keys, "y", fold_by="user")
    for call, computes, passes in [
        (ordered.fit, 4, 1),
        (lambda frame: ordered.transform(frame.drop(columns="y")), 0, 0),
        (folded.fit_transform, 4, 1),
        (ordered.fit_transform, 4, 1),  # all but the first only work on what the first has kept
    ]:
        reads.clear()
        with work_done(Dask("threads")) as work:
            result = call(frame)
        assert (work.runs, len(reads)) == (computes, 4 * passes)
    result.compute()
    assert len(reads) == 8


def test_the_model_is_in_the_graph_once():
    frame, _ = counting_reads(Pandas().frame(samples.table(0)), 10)
    encoder = MeanEncoder(["city"], "y").fit(frame)
    graph = encoder.transform(frame).optimize().__dask_graph__()
    holders = [key for key, task in graph.items() if b"FittedKey" in cloudpickle.dumps(task)]
    assert len(holders) == 1


@pytest.mark.parametrize(("scheme", "sorted_by"), [("ordered", "t"), ("ordered", "row"), ("fold-by", "t")])
def test_partitions_divisions_and_row_order_are_kept(dask_engine, scheme, sorted_by):
    rows = Pandas().frame(samples.table(0).sort_by(sorted_by))
    frame, encoder = dd.from_pandas(rows, npartitions=7), samples.SCHEMES[scheme]()
    for encoded in (encoder.fit_transform(frame), encoder.transform(frame)):
        assert encoded.divisions == frame.divisions
        assert encoded.map_partitions(len).compute().tolist() == frame.map_partitions(len).compute().tolist()
        pd.testing.assert_frame_equal(encoded.compute()[rows.columns], frame.compute())


@pytest.mark.parametrize("objects", [False, True])
def test_a_shuffle_keeps_index_labels_and_every_kind_of_column(dask_engine, objects):
    rows = pd.DataFrame(
        {
            "k": list("abab") * 3,
            "y": np.arange(12.0),
            "t": np.arange(12) * 5 % 12,
            "day": dt.date(2020, 1, 1),
            "money": Decimal("1.50"),
            "anything": [(1, 2), "a", {"b": 1}] * 4,
            "level": pd.Categorical(list("xyz") * 4),
            "id": pd.array([2**60 + 1, None] * 6, "Int64"),
        },
        pd.Index(list("ppqqrr") * 2, name="k"),
    )
    rows = rows if objects else rows[["k", "y", "t", "id"]]
    encoder = CatBoostEncoder(["k", "day", "money"] if objects else ["k"], "y", order_by="t")
    encoded = encoder.fit_transform(from_parts([rows[:5], rows[5:7], rows[7:]])).compute()
    pd.testing.assert_frame_equal(encoded.sort_values("y"), encoder.fit_transform(rows))


def test_columns_that_are_computed_apart_line_up(dask_engine):
    rows = Pandas().frame(samples.table(0))[["city", "y", "t"]]
    encoder = CatBoostEncoder(["city"], "y", order_by="t")
    encoded, expected = encoder.fit_transform(dd.from_pandas(rows, npartitions=6)), encoder.fit_transform(rows)
    for _ in range(3):
        assert_close(encoded["city_te"].to_dask_array().compute(), expected["city_te"][encoded["y"].compute().index])


def test_an_ordered_categorical_is_refused_also_if_meta_does_not_know_it():
    rows = pd.DataFrame({"k": 0, "y": 1, "t": pd.Categorical(["jan", "feb"], ["jan", "feb"], ordered=True)})
    frame = dd.from_pandas(rows, npartitions=1)
    with pytest.raises(TypeError, match="order column 't' is a categorical"):
        CatBoostEncoder(["k"], "y", order_by="t").fit_transform(frame.assign(t=frame["t"].cat.as_unknown()))


def test_such_a_categorical_is_refused_also_if_each_partitions_own_values_are_in_order():
    names = [f"{number:04d}" for number in (*range(1500, 3000), *range(1500))]
    frame = dd.from_pandas(pd.DataFrame({"k": 0, "y": 1, "t": pd.Categorical(names, names, ordered=True)}), 2)
    with pytest.raises(TypeError, match="order column 't' is a categorical"):
        CatBoostEncoder(["k"], "y", order_by="t").fit_transform(frame.assign(t=frame["t"].cat.as_unknown()))


@pytest.mark.parametrize("numbers", [[2, 10], [Decimal(2), Decimal(10)]])
def test_numbers_that_dask_made_text_of_are_refused(numbers):
    rows = pd.DataFrame({"k": 0, "y": 1.0, "d": pd.Series(numbers, dtype=object)})
    with pytest.raises(TypeError, match=r"order column 'd' holds text such as.*convert-string"):
        CatBoostEncoder(["k"], "y", order_by="d").fit_transform(dd.from_pandas(rows, npartitions=2))
    with pytest.raises(TypeError, match=r"target 'd' holds numbers as text.*convert-string"):
        MeanEncoder(["k"], "d").fit(dd.from_pandas(rows, npartitions=2))
    assert MeanEncoder(["k"], "d").fit(from_parts([rows[:1], rows[1:]])).prior_ == 6


def test_a_fit_never_changes_dasks_configuration(dask_engine, monkeypatch):
    """Even a change that is undone reaches other threads, and stays if two fits overlap."""
    rows = pd.DataFrame({"k": "a", "y": [1, 0, 1, 1], "t": [3, 1, 2, 0], "passed": [Decimal(7)] * 4, "row": range(4)})
    frame = from_parts([rows[:2], rows[2:]])
    changed_by = []
    original = dask.config.set.__init__

    def recording(*arguments, **settings):
        changed_by.append(inspect.currentframe().f_back.f_globals["__name__"])
        original(*arguments, **settings)

    monkeypatch.setattr(dask.config.set, "__init__", recording)
    encoded = dask_engine.collect(CatBoostEncoder(["k"], "y", order_by="t", prior=0).fit_transform(frame))
    assert [module for module in changed_by if module.startswith("distenc")] == []
    assert encoded[["passed", "k_te"]].values.tolist() == [[Decimal(7), value] for value in (0.5, 0.5, 1 / 3, 0)]


def test_booleans_that_dask_made_text_of_name_a_remedy_that_works():
    rows = pd.DataFrame({"k": [True, False, None], "y": [1, 0, 5]})
    encoder, frame = MeanEncoder(["k"], "y").fit(rows), dd.from_pandas(rows, npartitions=2)
    with pytest.raises(TypeError, match=r"lower\(\) == 'true'.*'dataframe.convert-string'"):
        encoder.transform(frame)
    assert encoder.transform(frame.assign(k=frame["k"].str.lower() == "true"))["k_te"].compute().tolist() == [1, 0, 5]


@pytest.mark.parametrize("change", [None, "keys", "rows"])
def test_outputs_find_their_rows_if_those_come_in_another_sequence(change):
    """The partitions overlap in the order, so the outputs are worked out elsewhere, and come back."""
    rows = Pandas().frame(samples.table(0))
    reversed_rows = rows[:40][::-1]
    later = {"keys": reversed_rows.assign(user=reversed_rows["user"] + "!"), "rows": rows[:39]}
    versions = [later.get(change, reversed_rows), rows[:40]]
    parts = [dask.delayed(lambda: versions[-1])(), dask.delayed(rows[40:])]
    encoder = CatBoostEncoder(["city", "user"], "y", order_by="t")
    with dask.config.set({"dataframe.convert-string": False}):
        encoded = encoder.fit_transform(dd.from_delayed(parts, rows[:0], verify_meta=False))
    versions.pop()
    if change:
        with pytest.raises(ValueError, match="other rows when it was read again"):
            encoded.compute()
    else:
        assert_close(Dask("sync").values(encoder, encoded), oracle.training_values(encoder, samples.table(0)))


def test_rows_that_move_may_be_stored_differently_in_each_partition():
    parts = [
        pd.DataFrame({"n": [1, 2], "c": pd.Categorical(["a", "b"]), "y": [1, 0], "t": [0, 3]}),
        pd.DataFrame({"n": [1.0, np.nan], "c": pd.Categorical(["a", None], ["z", "a"]), "y": 0.5, "t": [1.0, 4.0]}),
        pd.DataFrame({"n": [None, None], "c": pd.Categorical([None, None]), "y": [None, None], "t": [2, 5]}),
    ]
    frame = from_parts(parts)
    frame["c"] = frame["c"].cat.as_unknown()
    encoder = CatBoostEncoder(["n", "c"], "y", order_by="t", smoothing=0, prior=9)
    assert_close(encoder.fit_transform(frame)[encoder.output_columns].compute().T, [[9, 9, 1, 9, 9, 0.5]] * 2)


def test_parquet_files_that_dask_would_merge_for_a_narrow_read(dask_engine, tmp_path):
    train = samples.table(0)
    wide = Pandas().frame(train).assign(**{f"other_{at}": 0 for at in range(40)})
    dd.from_pandas(wide, npartitions=9).to_parquet(tmp_path)
    for encoder in (CatBoostEncoder(["city"], "y"), TargetEncoder(["city"], "y")):
        for frame in (dd.read_parquet(tmp_path), dd.read_parquet(tmp_path)[["city", "y", "row"]]):
            values = dask_engine.values(encoder, encoder.fit_transform(frame))
            assert_close(values, oracle.training_values(encoder, train))


def test_partitions_may_store_a_key_differently(dask_engine):
    parts = [
        pd.DataFrame({"n": [1, 2], "c": pd.Categorical(["a", "b"]), "d": [Decimal("1.5"), Decimal(2)]}),
        pd.DataFrame({"n": [1.0, np.nan], "c": pd.Categorical(["a", None], ["z", "a"]), "d": [Decimal("1.500"), None]}),
        pd.DataFrame({"n": [None, None], "c": pd.Categorical([None, None]), "d": [None, None]}),
    ]
    frame = from_parts([part.assign(y=[2.0 * at, 2 * at + 1]) for at, part in enumerate(parts)])
    frame["c"] = frame["c"].cat.as_unknown()
    encoder = CatBoostEncoder(["n", "c", "d"], "y", smoothing=0, prior=9)
    assert_close(encoder.fit_transform(frame)[encoder.output_columns].compute().T, [[9, 9, 0, 9, 3, 3.5]] * 3)
    assert_close(encoder.transform(frame)[encoder.output_columns].compute().T, [[1, 9, 1, 4, 4, 4]] * 3)


def test_partitions_of_different_kinds_are_refused():
    frame = from_parts([pd.DataFrame({"k": pd.Series([value], dtype=object), "y": 1}) for value in ("7", 7)])
    with pytest.raises(TypeError, match=r"partitions of column 'k' hold text.* and integers"):
        MeanEncoder(["k"], "y").fit(frame)


@pytest.mark.parametrize("with_meta", [False, True])
def test_map_partitions_of_transform(dask_engine, with_meta):
    """Without `meta`, Dask first calls on made-up rows, which here have another type and are unseen."""
    days = [dt.date(2020, 1, day) for day in (1, 1, 2, 3)]
    data, encoder = {"day": days, "y": [1.0, 2.0, 3.0, 4.0]}, MeanEncoder(["day"], "y", unseen="error")
    encoded = encoder.fit_transform(Pandas().frame(data))
    meta = {"meta": encoded.iloc[:0]} if with_meta else {}
    first = dask_engine.frame(data).map_partitions(encoder.transform, **meta)
    encoder.fit(Pandas().frame(data | {"y": [0.0] * 4}))
    second = dask_engine.frame(data).map_partitions(encoder.transform, **meta)
    assert_close(dask_engine.values(encoder, first), [1.5, 1.5, 3, 4])
    assert_close(dask_engine.values(encoder, second), [0, 0, 0, 0])


def test_map_partitions_of_fit_transform_is_refused_and_fits_nothing(dask_engine):
    data, encoder = {"k": [1, 2], "y": [5.0, 7.0]}, CatBoostEncoder(["k"], "y")
    encoder.fit(Pandas().frame(data))
    with pytest.raises(distenc.DistencError, match="would fit each partition alone"):
        dask_engine.frame(data).map_partitions(encoder.fit_transform).compute()
    assert encoder.prior_ == 6


@pytest.mark.parametrize(
    ("scheme", "change"),
    [*itertools.product(["ordered", "fold-column"], ["rows", "labels", "keys"]), ("row-order", "sequence")],
)
def test_an_input_that_changes_between_reads_is_refused(scheme, change):
    rows = Pandas().frame(samples.table(0).sort_by("t"))
    later = {"rows": rows[:-1], "labels": rows.assign(y=rows["y"] + 1), "keys": rows.assign(user=rows["user"] + "!")}
    versions = [later.get(change, rows[::-1]), rows]
    frame = dd.from_delayed([dask.delayed(lambda: versions[-1])()], rows.iloc[:0], verify_meta=False)
    encoded = samples.SCHEMES.get(scheme, lambda: CatBoostEncoder(["city"], "y"))().fit_transform(frame)
    versions.pop()
    with pytest.raises(ValueError, match="other rows when it was read again"):
        encoded.compute()
