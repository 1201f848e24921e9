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


def test_a_single_fold(library):
    with warned("fall in one fold"):
        values = library.train(TargetEncoder(["k"], "y", fold_by="t"), ROWS | {"t": [2024] * 4})
    assert_close(values, [np.nan] * 4)


def test_a_single_order_value(library):
    with warned("All rows tie at t=2024"):
        values = library.train(CatBoostEncoder(["k"], "y", order_by="t"), ROWS | {"t": [2024] * 4})
    assert_close(values, [0.25] * 4)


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
