"""Ordinary use that would leak the label is refused, and the honest use nearest to it is not."""

import copy
import gc
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc import CatBoostEncoder, CountEncoder, MeanEncoder, TargetEncoder
from tests.support import oracle, samples
from tests.support.engines import Pandas
from tests.support.oracle import assert_close

ROWS = 3000
RANDOM = np.random.default_rng(0)
TIME = np.linspace(0, 1, ROWS)


def drawn(rates):
    return (RANDOM.random(ROWS) < rates).astype(int)


def in_bursts(values, length):
    return np.repeat(RANDOM.choice(values, ROWS // length), length)


def in_row_order(labels):
    """An encoder without an order, and rows with these labels and a key of noise."""
    is_multiclass = labels.dtype.kind == "U" and len(set(labels)) > 2
    encoder = CatBoostEncoder(["k"], "y", target_type="multiclass" if is_multiclass else "auto")
    return encoder, {"k": np.random.default_rng(1).integers(30, size=len(labels)), "y": labels}


FOLLOWING = {
    "positives last": np.sort(drawn(0.3)),
    "positives first": np.sort(drawn(0.5))[::-1],
    "rare positives": np.repeat([0, 1], [200_000, 150]),
    "a few strays": np.sort(drawn(0.3)) ^ drawn(0.005),
    "unlabelled rows between": np.where(drawn(0.5), np.nan, np.sort(drawn(0.3))),
    "oversampled": np.append(drawn(0.1), np.ones(2400, int)),
    "oversampled a little": np.append(drawn(0.3), np.ones(1200, int)),
    "a block on top": np.append(np.ones(2400, int), drawn(0.05)),
    "a row under the block": np.concatenate([drawn(0.05), np.ones(2400, int), [0]]),
    "sampled negatives": np.append(drawn(0.9), np.zeros(12_000, int)),
    "an oversampled class": np.append(RANDOM.choice(list("abc"), ROWS), ["b"] * 1000),
    "prices": np.sort(RANDOM.lognormal(0, 2, ROWS)),
    "ratings": np.sort(RANDOM.integers(1, 6, ROWS)),
    "text": np.repeat(["yes", "no"], 75),
    "classes": np.repeat(["car", "bus", "van"], 50),
}
HONEST = {
    "random": drawn(0.3),
    "drift": drawn(TIME),
    "steep drift": drawn(1 / (1 + np.exp(15 - 30 * TIME))),
    "a step": drawn(np.where(TIME < 0.5, 0.05, 0.95)),
    "positives only lately": drawn(np.where(TIME < 0.9, 0, 0.3)),
    "bursts": in_bursts([0, 0, 1], 150),
    "one outage": np.repeat([0, 1, 0], [1500, 300, 1200]),
    "an outage lately": np.repeat([0, 1, 0], [9600, 30, 370]),
    "ends in a burst": np.append(drawn(0.004), np.ones(40, int)),
    "no positive lately": np.append(drawn(0.1), np.zeros(1000, int)),
    "bursts of classes": in_bursts(list("abcdef"), 100),
    "rising prices": TIME + RANDOM.normal(0, 0.01, ROWS),
    "levels": in_bursts(RANDOM.normal(size=1000), 200),
    "alternating": np.arange(200_003) % 2,
    "two positives at the end": np.repeat([0, 1], [ROWS, 2]),
    "one label": np.zeros(ROWS),
    "a small example": np.repeat([0, 1], 50),
}


@pytest.mark.parametrize("order", FOLLOWING)
def test_a_row_order_that_follows_the_label_is_refused(row_ordered_engine, order):
    encoder, rows = in_row_order(FOLLOWING[order])
    with pytest.raises(ValueError, match=r"in the order of the target 'y'.*Shuffled"):
        encoder.fit_transform(row_ordered_engine.frame(rows))


@pytest.mark.parametrize("order", HONEST)
def test_a_log_in_time_order_passes(row_ordered_engine, order):
    encoder, rows = in_row_order(HONEST[order])
    values = row_ordered_engine.train(encoder, rows)
    encoder.order_by = "row"
    assert_close(values, Pandas().train(encoder, rows))


def test_sorted_rows_may_be_fitted_shuffled_or_folded():
    encoder, rows = in_row_order(FOLLOWING["positives last"])
    assert encoder.fit(pa.table(rows)).prior_ == rows["y"].mean()
    for honest in (CatBoostEncoder(["k"], "y", order_by=distenc.Shuffled("row")), TargetEncoder(["k"], "y")):
        assert abs(np.corrcoef(Pandas().train(honest, rows)[0], rows["y"])[0, 1]) < 0.1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("class_", [CatBoostEncoder, TargetEncoder])
def test_the_frame_of_a_plain_fit_is_not_scored(engine, class_, method):
    train = samples.table(0, rows=20)
    frame = engine.frame(train)
    encoder = getattr(class_(["city"], "y"), method)(frame)
    for same in (encoder, copy.deepcopy(encoder), encoder.prune(0)):
        with pytest.raises(ValueError, match=r"call fit_transform .* drop the target 'y'"):
            same.transform(frame)
    assert_close(engine.score(encoder, train.drop_columns("y")), oracle.scoring_values(encoder, train, train))


def test_a_fitted_frame_stays_refused_after_later_batches():
    frames = [pa.table({"k": ["a"], "y": [label]}) for label in range(3)]
    encoder = TargetEncoder(["k"], "y").fit(frames[0]).partial_fit(frames[1]).partial_fit(frames[2])
    for frame in frames:
        with pytest.raises(ValueError, match="call fit_transform"):
            encoder.transform(frame)


def test_what_may_still_be_scored():
    frame = pd.DataFrame({"k": list("aab"), "y": [1, 1, 0]})
    assert MeanEncoder(["k"], "y").fit(frame).transform(frame)["k_te"].tolist() == [1, 1, 0]
    assert CountEncoder(["k"]).fit(frame).transform(frame)["k_n"].tolist() == [2, 2, 1]
    encoder = CatBoostEncoder(["k"], "y", prior=0, smoothing=0).fit(frame)
    encoder.fit_transform(frame)
    assert encoder.transform(frame)["k_te"].tolist() == [1, 1, 0]
    encoder.fit(frame)
    del frame["y"]
    assert encoder.transform(frame)["k_te"].tolist() == [1, 1, 0]


def test_an_encoder_does_not_keep_its_frame_alive():
    frame = pa.table({"k": ["a"], "y": [1]})
    encoder, reference = TargetEncoder(["k"], "y").fit(frame), weakref.ref(frame)
    del frame
    gc.collect(0)
    assert (reference(), encoder.prior_) == (None, 1)


@pytest.mark.parametrize("rows", [4, 90])
@pytest.mark.parametrize("folds", [{"fold_column": "row"}, {"fold_by": "row", "folds": 10**9}])
def test_a_fold_for_each_row_is_refused(library, folds, rows):
    with pytest.raises(ValueError, match=f"{rows} folds for {rows} labelled rows.*belongs in fold_by"):
        library.train(TargetEncoder(["k"], "y", **folds), {"k": ["a"] * rows, "y": np.arange(rows) % 2})


def test_a_fold_for_every_few_rows_is_refused():
    rows = pa.table({"k": np.arange(2000) % 5, "y": np.arange(2000) % 2, "order": np.arange(2000) // 3})
    with pytest.raises(ValueError, match="667 folds for 2,000 labelled rows"):
        TargetEncoder(["k"], "y", fold_column="order").fit_transform(rows)


@pytest.mark.parametrize(("rows", "folds"), [(6, 5), (90, 45), (600, 120)])
def test_many_folds_are_taken(library, rows, folds):
    train = {"k": np.arange(rows) % 2, "y": np.arange(rows) % 7, "fold": np.arange(rows) % folds}
    encoder = TargetEncoder(["k"], "y", fold_column="fold")
    assert_close(library.train(encoder, train), oracle.training_values(encoder, train))
