"""Text as the order: ISO dates and times sort rightly, and any other text must be declared."""

import pandas as pd
import pytest

import distenc
from distenc import AsText, CatBoostEncoder
from tests.support import oracle
from tests.support.oracle import assert_close

HOURS = [f"2024-01-{day:02d} {hour:02d}:00" for day in range(1, 29) for hour in range(24)]


def rows_at(times):
    return {"k": ["a"] * len(times), "y": [row % 3 for row in range(len(times))], "t": times}


def in_order(order_by="t"):
    return CatBoostEncoder(["k"], "y", order_by=order_by)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ("9/1/2024", "such as '9/1/2024', which is no ISO date"),
        ("2024-01-09T09:00", "not written alike"),
        ("2024-01-09 09:00Z", "not written alike"),
    ],
)
def test_a_single_odd_row_is_found(engine, odd, message):
    times = HOURS * 30
    times[12_347] = odd
    with pytest.raises(TypeError, match=f"order column 't' .*{message}.*AsText"):
        in_order().fit_transform(engine.frame(rows_at(times)))


def test_partitions_must_be_written_alike_too(engine):
    times = ["2024-10-27T02:30+02:00"] * 2 + ["2024-10-27T02:15+01:00"] * 2
    with pytest.raises(TypeError, match="not written alike"):
        in_order().fit_transform(engine.frame(rows_at(times), cuts=[2]))


def test_batches_must_be_written_alike_too():
    encoder = in_order().fit(pd.DataFrame(rows_at(["2024-01-01 10:00"])))
    with pytest.raises(TypeError, match="not written alike"):
        encoder.partial_fit_transform(pd.DataFrame(rows_at(["2024-01-01T09:00"])))
    assert encoder.partial_fit_transform(pd.DataFrame(rows_at(["2024-01-01 11:00"])))["k_te"].tolist() == [0]


@pytest.mark.parametrize(
    "times",
    [
        ["9/1/2024", "10/1/2024"],
        ["9", "10"],
        ["Jan", "Feb"],
        ["31.12.2023", "01.01.2024"],
        ["2024-9-1", "2024-10-1"],
        ["2024-31-01", "2024-01-02"],
        ["12/2023", "01/2024"],
        ["9:30", "10:30"],
        ["2024-01-01 11:00 AM", "2024-01-01 01:00 PM"],
        ["2024-01-01T09:00:00Z", "2024-01-01T09:00:00.5Z"],
        ["20122023", "19012024"],
        ["2024-01-02", "20240101"],
        ["2024-01-01", ""],
        pd.Categorical(["9/2/2024", "10/2/2024"]),
    ],
    ids=lambda times: times[0],
)
def test_text_that_may_sort_wrongly_is_refused(times):
    for method in ("fit", "fit_transform", "partial_fit"):
        with pytest.raises(TypeError, match="order column 't' holds text"):
            getattr(in_order(), method)(pd.DataFrame(rows_at(times)))


@pytest.mark.parametrize(
    "times",
    [
        ["2024-01-01 09:00:00.5", "2023-12-31", "2024-01-01 09:00:00"],
        ["2024/10", "2024/09", "2025/01"],
        ["20240102", "20231231", "20240101"],
        ["2024-01-01T10:00:00+01:00", "2024-01-01T09:00:00+01:00", "2024-01-02T09:00:00+01:00"],
        ["10:30", "09:30", "23:00"],
        ["2024", "1999", "2023"],
        ["2024-W10", "2024-W09", "2025-W01"],
        ["2024-01-01T10", "2024-01-01T09", "2024-01-02T08"],
        ["20240101T120000Z", "20240101T090000Z", "20240102T080000Z"],
    ],
    ids=lambda times: times[0],
)
def test_iso_text_is_an_order(library, times):
    assert_close(library.train(in_order(), rows_at(times)), oracle.training_values(in_order(), rows_at(times)))


def test_declared_text_is_an_order_also_after_a_save(library, tmp_path):
    rows, encoder = rows_at(["r10", "r02", "r01"]), in_order(AsText("t"))
    assert_close(library.train(encoder, rows), oracle.training_values(encoder, rows))
    encoder.save(tmp_path)
    assert distenc.load(tmp_path).partial_fit_transform(pd.DataFrame(rows_at(["r11"])))["k_te"].tolist() == [1]


def test_a_later_column_may_hold_any_id_but_no_time_that_sorts_wrongly(library):
    encoder = in_order(["day", "t"])
    for ids in (["9", "10", "dec1af"], ["May", "Zed", "April"], ["Marco", "Julia", "Augusta"]):
        rows = rows_at(ids) | {"day": [1, 1, 1]}
        assert_close(library.train(encoder, rows), oracle.training_values(encoder, rows))
    with pytest.raises(TypeError, match="'t' holds text such as '9:30'"):
        library.train(encoder, rows | {"t": ["10:30", "9:30", "11:00"]})
