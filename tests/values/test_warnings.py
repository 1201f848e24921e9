"""Warnings of settings that would make a feature useless without any other sign. Any other warning fails a test."""

import numpy as np
import pandas as pd
import pytest

import distenc
from distenc import CatBoostEncoder, TargetEncoder
from tests.support.oracle import assert_close
from tests.support.warned import warned

pytestmark = pytest.mark.filterwarnings("error:The key .* also decides the")

ROWS = {"k": list("aabb"), "y": [1, 0, 0, 0], "t": [1, 2, 3, 4]}


@pytest.mark.parametrize("method", ["fit", "fit_transform", "partial_fit"])
def test_labels_without_a_label_time_are_counted(library, method):
    encoder = CatBoostEncoder(["k"], "y", order_by="t", label_time="known")
    with warned("3 labels are left out, because the label_time column 'known' is null"):
        getattr(encoder, method)(library.frame(ROWS | {"known": [1, None, None, None]}))
    assert encoder.prior_ == 1


def test_only_rows_with_a_label_count_as_left_out(library):
    rows = ROWS | {"y": [1.0, np.nan, None, None], "z": ["a", None, "b", None], "known": [1, None, None, None]}
    assert CatBoostEncoder(["k"], "y", order_by="t", label_time="known").fit(library.frame(rows)).prior_ == 1
    with warned("1 label is left out"):
        CatBoostEncoder(["k"], ["y", "z"], order_by="t", label_time="known", positive={"z": "a"}).fit(
            library.frame(rows)
        )


@pytest.mark.parametrize(
    ("times", "message"),
    [(["9/1/2024", "10/1/2024"], "dates or times as text"), (["9", "10"], "numbers as text, so '10' comes before '9'")],
)
def test_an_order_that_sorts_wrongly_as_text(library, times, message):
    with warned(f"order column 't' holds {message}"):
        CatBoostEncoder(["k"], "y", order_by="t").fit_transform(library.frame(ROWS | {"t": times * 2}))


def fit_in_order(times):
    return CatBoostEncoder(["k"], "y", order_by="t").fit(pd.DataFrame({"k": 0, "y": 1, "t": times}))


@pytest.mark.parametrize(
    "times",
    [
        ["31.12.2023", "01.01.2024"],
        ["12/31/23 09:00", "01/01/24 09:00"],
        ["2024-9-1", "2024-10-1"],
        ["2024-9", "2024-10"],
        ["12/2023", "01/2024"],
        ["31DEC2024", "01JAN2025"],
        ["Jan 5, 2024", "Feb 5, 2024"],
        ["9:30", "10:30"],
        ["2024-01-01 11:00 AM", "2024-01-01 01:00 PM"],
        ["2024-01-01T09:00", "2024-01-01 10:00"],
        ["2024-10-27T02:30+02:00", "2024-10-27T02:15+01:00"],
        ["-2", "-1"],
        ["Mon 9/1/2024", "Fri 9/5/2024"],
        ["31122023", "01012024"],
        ["9/1/2024", "10/1/2024", "unknown"],
        list(map(str, range(1000, 20_000))),
        pd.Categorical(["9/1/2024", "10/1/2024"]),
    ],
    ids=lambda times: times[0],
)
def test_other_text_that_sorts_wrongly(times):
    with warned("order column 't' holds .* as text"):
        fit_in_order(times)


@pytest.mark.parametrize(
    "times",
    [
        ["2023-12-31", "2024-01-01 09:00:00.5"],
        ["2024/09", "2024/10"],
        ["2024-01-01T09:00:00Z", "2024-01-01T10:00:00Z"],
        ["09:30", "10:30"],
        ["009", "010"],
        ["marketing", "u17"],
    ],
    ids=lambda times: times[0],
)
def test_text_that_sorts_as_it_should_gets_no_warning(times):
    assert fit_in_order(times).prior_ == 1


def test_a_single_fold(library):
    with warned("fall in one fold"):
        values = library.train(TargetEncoder(["k"], "y", fold_by="t"), ROWS | {"t": [2024] * 4})
    assert_close(values, [np.nan] * 4)


def test_a_single_order_value(library):
    with warned("All rows tie at t=2024"):
        values = library.train(CatBoostEncoder(["k"], "y", order_by="t"), ROWS | {"t": [2024] * 4})
    assert_close(values, [0.25] * 4)


@pytest.mark.parametrize("given", [{"fold_column": "t"}, {"fold_by": "t", "folds": 10**9}])
def test_a_fold_for_every_row(library, given):
    with warned("4 folds for 4 labelled rows"):
        values = library.train(TargetEncoder(["k"], "y", smoothing=0, **given), ROWS)
    assert_close(values, [0, 1, 0, 0])


@pytest.mark.parametrize(
    ("encoder", "role"),
    [
        (TargetEncoder(["k"], "y", fold_by="k", seed=1, prior=9), "fold"),
        (TargetEncoder([("t", "k")], "y", fold_column="k", prior=9), "fold"),
        (CatBoostEncoder(["k"], "y", order_by=distenc.Shuffled("k"), prior=9), "order"),
        (CatBoostEncoder([("k", "t")], "y", order_by="t", prior=9), "order"),
    ],
)
def test_a_key_that_decides_the_folds_or_the_order(library, encoder, role):
    encoder.fit(library.frame(ROWS))  # which gives no training values
    with warned(f"The key .*'k'.* also decides the {role}"):
        assert_close(library.train(encoder, ROWS), [9] * 4)


def test_a_key_that_is_only_a_part_of_the_order_gets_no_warning():
    encoded = CatBoostEncoder(["k"], "y", order_by=["t", "k"], prior=0).fit_transform(pd.DataFrame(ROWS))
    assert encoded["k_te"].tolist() == [0, 0.5, 0, 0]
