"""Bad input gets an error that names the cause, as early as it can be known."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc import CatBoostEncoder, MeanEncoder, TargetEncoder
from tests.support.engines import Pandas
from tests.support.oracle import assert_close
from tests.support.work import work_done

GOOD = {"key": ["a", "a", "b", "b"], "y": [1.0, 0.0, 1.0, 1.0], "time": [1.0, 2.0, 3.0, 4.0]}


def refused(type_, message, call, *arguments):
    with pytest.raises(type_, match=message) as raised:
        call(*arguments)
    assert isinstance(raised.value, distenc.DistencError)


@pytest.mark.parametrize(
    ("given", "type_", "message"),
    [
        ({"columns": ("key", "time")}, TypeError, "ambiguous"),
        ({"columns": {"key"}}, TypeError, "must be a list"),
        ({"columns": []}, ValueError, "empty"),
        ({"columns": [()]}, ValueError, "at least one"),
        ({"columns": [0]}, TypeError, "as text"),
        ({"columns": ["key", "key"]}, ValueError, "both write 'key_te'"),
        ({"columns": ["a__b", ("a", "b")]}, ValueError, "both write 'a__b_te'"),
        ({"columns": [("key", "y")]}, ValueError, "target 'y' is also a key"),
        ({"target": ["y", 1]}, TypeError, "target"),
        ({"smoothing": -1}, ValueError, "smoothing"),
        ({"smoothing": np.nan}, ValueError, "smoothing"),
        ({"smoothing": "Auto"}, ValueError, "smoothing"),
        ({"smoothing": True}, TypeError, "smoothing"),
        ({"prior": "median"}, ValueError, "prior"),
        ({"prior": np.inf}, ValueError, "prior"),
        ({"min_count": -1}, ValueError, "min_count"),
        ({"min_count": 1.5}, TypeError, "min_count"),
        ({"unseen": "category"}, ValueError, "unseen"),
        ({"missing": None}, ValueError, "missing"),
        ({"prefix": 1}, TypeError, "prefix"),
        ({"dtype": "int64"}, ValueError, "dtype"),
        ({"positive": "yes"}, ValueError, "'y' holds no text"),
        ({"folds": 1}, ValueError, "folds"),
        ({"seed": 2**63}, ValueError, "seed"),
        ({"fold_by": "time", "fold_column": "time"}, ValueError, "only one"),
        ({"fold_by": ["time", "y"]}, ValueError, "fold comes from the target"),
        ({"order_by": distenc.Shuffled("y")}, ValueError, "order comes from the target"),
        ({"order_by": []}, ValueError, "order_by"),
    ],
)
def test_impossible_parameters(given, type_, message):
    class_ = CatBoostEncoder if "order_by" in given else TargetEncoder
    refused(type_, message, class_(**{"columns": ["key"], "target": "y"} | given).fit, pd.DataFrame(GOOD))


def test_impossible_helpers():
    refused(ValueError, "width", distenc.Sigmoid, 1, 0)
    refused(TypeError, "seed", distenc.Shuffled, "id", 0.5)
    refused(ValueError, "spark_plan", lambda: distenc.set_options(spark_plan="fast"))
    refused(TypeError, "not numpy.ndarray", MeanEncoder(["key"], "y").fit, np.zeros(2))
    refused(KeyError, "no key 'y'", MeanEncoder(["key"], "y").fit(pd.DataFrame(GOOD)).table, "y")


def test_an_unfitted_encoder(tmp_path):
    encoder = MeanEncoder(["key"], "y")
    for call, argument in ((encoder.transform, pd.DataFrame(GOOD)), (encoder.table, "key"), (encoder.save, tmp_path)):
        refused(ValueError, "not fitted", call, argument)
    assert not hasattr(encoder, "prior_")


@pytest.mark.parametrize(
    ("change", "type_", "message"),
    [
        ({"key": None, "Key": GOOD["key"]}, KeyError, "no column 'key'. Did you mean 'Key'"),
        ({"y": None}, KeyError, "no column 'y'"),
        ({"time": None}, KeyError, "no column 'time'"),
        ({"key_te": [0] * 4}, ValueError, "'key_te' clashes"),
        ({"y": [dt.datetime(2020, 1, 1)] * 4}, TypeError, "target 'y' holds naive timestamps"),
        ({"time": [True] * 4}, TypeError, "order column 'time' holds booleans"),
    ],
)
def test_a_bad_schema_is_refused_before_any_work(library, change, type_, message):
    frame = library.frame({name: values for name, values in (GOOD | change).items() if values is not None})
    with work_done(library) as work:
        refused(type_, message, CatBoostEncoder(["key"], "y", order_by="time").fit_transform, frame)
    assert work.runs == 0


def test_a_bad_schema_at_scoring_is_refused_before_any_work(library):
    encoder = MeanEncoder(["key"], "y").fit(Pandas().frame(GOOD))
    frames = [library.frame(data) for data in ({"y": [1]}, {"key": [1]}, {"key": ["a"], "key_te": [1]})]
    with work_done(library) as work:
        refused(KeyError, "no column 'key'", encoder.transform, frames[0])
        refused(TypeError, "'key' holds integers.*text \\(such as '[ab]'\\)", encoder.transform, frames[1])
        refused(ValueError, "clashes", encoder.transform, frames[2])
    assert work.runs == 0


def test_the_work_of_a_fit_is_counted(library):
    """Otherwise the tests above would pass whatever is done."""
    frame = library.frame(GOOD)
    with work_done(library) as work:
        MeanEncoder(["key"], "y").fit(frame)
    assert work.runs > 0


def test_column_labels_that_are_integers_name_the_remedy():
    frame = pd.DataFrame([["a", 1], ["a", 0]])
    for columns, target in (([0], 1), (["0"], "1")):
        refused(Exception, r"text.*rename\(columns=str\)", MeanEncoder(columns, target).fit, frame)
    assert MeanEncoder(["0"], "1").fit(frame.rename(columns=str)).prior_ == 0.5


def test_lists_are_no_categories(library):
    refused(TypeError, "Column 'key' holds", MeanEncoder(["key"], "y").fit, library.frame(GOOD | {"key": [[1]] * 4}))


@pytest.mark.parametrize(
    ("change", "given", "message"),
    [
        ({"time": [1.0, 2.0, 3.0, None]}, {"order_by": "time"}, "order column 'time' holds a null"),
        ({"time": [1.0, np.nan, 3.0, 4.0]}, {"order_by": "time"}, "order column 'time' holds a null"),
        ({"time": [1, None, 3, 4]}, {"fold_column": "time"}, "fold column 'time' holds a null"),
        ({"y": [1.0, 0.0, 1.0, -np.inf]}, {"order_by": "time"}, "target 'y' holds an infinite"),
        ({"y": [1e308] * 4}, {"fold_by": "time"}, "target 'y' are too large"),
        ({"y": [np.nan, None, None, None]}, {"order_by": "time"}, "No row has a label in the target 'y'"),
        ({"y": list("abca")}, {"order_by": "time"}, "'y' is text with more than two classes"),
        ({"y": list("aaaa")}, {"order_by": "time"}, "'y' is text with the one class 'a'"),
        ({"y": list("abab")}, {"order_by": "time", "positive": "A"}, "'y' has the classes 'a', 'b'"),
        ({"key": ["a", "b", "c", None]}, {"order_by": "time", "missing": "error"}, "'key' holds a missing value"),
    ],
)
def test_faults_in_the_data_name_the_column_and_keep_the_previous_fit(engine, change, given, message):
    class_ = CatBoostEncoder if "order_by" in given else TargetEncoder
    good = GOOD | ({"y": list("AbAb")} if "positive" in given else {})
    encoder = class_(["key"], "y", **given).fit(Pandas().frame(good))
    before, frame = Pandas().score(encoder, good), engine.frame(GOOD | change)
    refused(ValueError, message, encoder.fit, frame)
    refused(ValueError, message, encoder.fit_transform, frame)
    assert_close(Pandas().score(encoder, good), before)


def test_an_empty_frame_cannot_be_fitted(engine):
    empty = engine.frame(pa.table(GOOD)[:0])
    refused(ValueError, "No row has a label", CatBoostEncoder(["key"], "y", order_by="time").fit_transform, empty)


@pytest.mark.parametrize(
    ("given", "bad", "message"),
    [
        ({"unseen": "error"}, "c", "Key 'key' holds a category that had no labelled row"),
        ({"unseen": "error"}, None, "Key 'key' holds a category that had no labelled row"),
        ({"missing": "error"}, None, "Column 'key' holds a missing value"),
    ],
)
def test_error_policies_at_scoring(engine, given, bad, message):
    encoder = MeanEncoder(["key"], "y", **given).fit(Pandas().frame(GOOD))
    assert_close(engine.score(encoder, {"key": ["a", "b"]}), [0.5, 1])
    with pytest.raises(engine.lazy_error, match=message):
        engine.score(encoder, {"key": ["a", "b", bad]})


def test_a_missing_value_with_a_policy_is_not_unseen(library):
    encoder = MeanEncoder([("key", "time")], "y", unseen="error", missing="prior").fit(Pandas().frame(GOOD))
    assert_close(library.score(encoder, {"key": ["a", "new", None], "time": [2, None, 1]}), [0, 0.75, 0.75])
