"""The shape of results: columns, types, rows and tables."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc import CatBoostEncoder, MeanEncoder
from tests.support import oracle, samples
from tests.support.engines import Pandas
from tests.support.oracle import assert_close
from tests.support.samples import numbered


@pytest.mark.parametrize("scheme", ["ordered", "fold-by"])
def test_outputs_follow_the_untouched_input(engine, scheme):
    train, encoder = samples.table(0, rows=30), samples.SCHEMES[scheme](prefix="x_", dtype="float32")
    names = ["x_city_te", "x_shop_te", "x_user_te", "x_city__shop_te", "x_shop__city__size_te"]
    assert encoder.output_columns == names
    frame = engine.frame(train)
    for encoded in (encoder.fit_transform(frame), encoder.transform(frame)):
        assert type(encoded) is type(frame)
        assert list(engine.types(encoded)) == [*train.column_names, *names]
        assert {engine.types(encoded)[name] for name in names} in ({"float32"}, {"float"})
        pd.testing.assert_frame_equal(engine.collect(encoded)[train.column_names], engine.collect(frame))
    assert list(engine.types(frame)) == train.column_names


def test_float32_outputs_come_from_64_bit_sums(library):
    encoder = MeanEncoder(["k"], "y", dtype=np.float32)
    assert_close(library.train(encoder, {"k": [1, 1, 1], "y": [2.0**30, 3.0, -(2.0**30)]}), [1, 1, 1])


def test_empty_frames_score_to_empty_frames(engine):
    train = samples.table(0)
    encoder = samples.SCHEMES["ordered"](unseen="error", missing="category").fit(Pandas().frame(train))
    scored = engine.collect(encoder.transform(engine.frame(train[:0])))
    assert len(scored) == 0
    assert list(scored.columns) == [*train.column_names, *encoder.output_columns]


def test_a_lazy_result_keeps_its_state(engine):
    first, second = samples.table(0, rows=30), samples.table(1, rows=30)
    encoder = CatBoostEncoder(["city"], "y", order_by="t")
    training, scoring = encoder.fit_transform(engine.frame(first)), encoder.transform(engine.frame(second))
    encoder.fit(engine.frame(second))
    assert_close(engine.values(encoder, training), oracle.training_values(encoder, first))
    assert_close(engine.values(encoder, scoring), oracle.scoring_values(encoder, first, second))
    assert_close(engine.score(encoder, second), oracle.scoring_values(encoder, second, second))


@pytest.mark.parametrize("missing", ["category", "prior"])
def test_table(library, missing):
    data = {"count": ["b", "a", "a", "b", "c"], "n": [2**60 + 1, 2, 2, None, 3], "y": [1.0, 2.0, 4.0, 5.0, None]}
    encoder = MeanEncoder(["count", ("count", "n")], "y", missing=missing).fit(library.frame(data))
    assert encoder.table("count").to_dict("list") == {
        "count": ["a", "b"],
        "count_": [2, 2],
        "sum": [6.0, 6.0],
        "count_te": [3.0, 3.0],
    }
    rows = [["a", 2, 2, 6.0, 3.0], ["b", 2**60 + 1, 1, 1.0, 1.0], ["b", None, 1, 5.0, 5.0]]
    table = pa.Table.from_pandas(encoder.table(("count", "n")))
    assert [list(row.values()) for row in table.to_pylist()] == rows[: 3 if missing == "category" else 2]
    assert encoder.prior_ == 3.0


def test_changing_a_parameter_takes_effect_at_the_next_fit():
    frame, encoder = numbered({"k": [1, 2], "y": [0, 1]}).to_pandas(), MeanEncoder(["k"], "y")
    encoder.fit(frame).prefix = "new_"
    assert encoder.transform(frame).columns[-1] == encoder.output_columns[0] == "k_te"
    assert encoder.fit(frame).output_columns == ["new_k_te"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda encoder: pickle.loads(pickle.dumps(encoder))])
def test_an_encoder_that_has_scored_can_be_copied(clone):
    train, encoder = samples.table(0), samples.SCHEMES["fold-by"]()
    scored = Pandas().score(encoder.fit(Pandas().frame(train)), train)
    assert_close(Pandas().score(clone(encoder), train), scored)


def test_repr_shows_what_differs_from_the_defaults():
    encoder = CatBoostEncoder(["a", ("a", "b")], "y", prior="visible")
    assert repr(encoder) == "CatBoostEncoder(columns=['a', ('a', 'b')], target='y', prior='visible')"


def test_options_are_a_call_or_a_context():
    with distenc.set_options(spark_plan="arrow"):
        distenc.set_options(spark_plan="sql")
        assert distenc.options.current().spark_plan == "sql"
    assert distenc.options.current().spark_plan == "auto"


def test_making_an_encoder_loads_neither_numba_nor_an_engine():
    code = (
        "import sys; from distenc import CatBoostEncoder; print(CatBoostEncoder(['k'], 'y').output_columns,"
        "*{'numba', 'pandas', 'dask', 'pyspark'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["['k_te']"]
