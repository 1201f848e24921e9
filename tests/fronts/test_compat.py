"""The replacements for DoWhy's encoder and for blazing_encoders, against the oracle and against the originals."""

import pickle
import sys

import numpy as np
import pytest

import distenc
from distenc.compat import blazing
from distenc.compat.dowhy import CatBoostEncoder
from tests.support import oracle
from tests.support.oracle import assert_close
from tests.support.work import traced_peak

RANDOM = np.random.default_rng(0)
TEXT, NEW_TEXT = (np.char.add("c", RANDOM.integers(size, size=120).astype(str)) for size in (50, 70))
NUMBERS = RANDOM.normal(size=120)


@pytest.mark.cluster
@pytest.mark.parametrize("settings", [{}, {"p": 3.5}, {"p": 0.1, "alpha": -2}])
@pytest.mark.parametrize("unique", [True, False])
@pytest.mark.parametrize(
    ("X", "new", "Y"),
    [
        (TEXT, NEW_TEXT, NUMBERS),
        (TEXT.astype(object)[:, None], NEW_TEXT[:, None], (9 * NUMBERS).astype(int)[:, None]),
        (TEXT, NEW_TEXT, RANDOM.choice(["10", "9", "b", "B", "é"], 120)),
        (NUMBERS > 0, NUMBERS > 1, NUMBERS > 0.5),
        (TEXT, NEW_TEXT, np.full(120, True)),
    ],
)
def test_the_real_dowhy(settings, unique, X, new, Y):
    from dowhy.gcm.util.catboost_encoder import CatBoostEncoder as Real

    def results(encoder):
        yield encoder.fit_transform(X, Y, unique)
        yield encoder.transform(new[:60], Y[60:])
        yield encoder.transform(new, use_alpha_when_unique=not unique)
        assert encoder.fit(X[:40], Y[:40], use_alpha_when_unique=unique) is None
        yield encoder.transform(new)

    for ours, real in zip(results(CatBoostEncoder(**settings)), results(Real(**settings)), strict=True):
        assert (ours.shape, ours.dtype, ours.flags.writeable) == (real.shape, real.dtype, True)
        assert_close(ours, real)


def test_dowhy_by_hand():
    encoder, X = CatBoostEncoder(p=2), np.array(list("aaab"))
    assert_close(encoder.fit_transform(X, ["z", "x", "y", "y"], use_alpha_when_unique=False), [1, 4 / 3, 1, 1])
    assert_close(encoder.transform(X[2:], [7, 7]), [1, 1])
    assert_close(encoder.transform(X[:2], [7, 0]), [1, 3])
    encoder.fit(X, [0, 0, 0, 4], use_alpha_when_unique=False)
    assert_close(encoder.transform([["a"], ["b"], ["c"]]), [0.4, 2, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda encoder: encoder.transform(TEXT), "not fitted"),
        (lambda encoder: encoder.transform(TEXT, NUMBERS), "not fitted"),
        (lambda encoder: encoder.fit(TEXT.reshape(-1, 2), NUMBERS[:60]), "X must be one column"),
        (lambda encoder: encoder.fit(TEXT[:60], NUMBERS.reshape(-1, 2)), "Y must be one column"),
        (lambda encoder: encoder.fit(TEXT, NUMBERS[1:]), "Y has 119 values"),
        (lambda encoder: encoder.fit(NUMBERS, NUMBERS), "must hold text"),
        (lambda encoder: encoder.fit(np.full(120, np.nan), NUMBERS), "must hold text"),
        (lambda encoder: encoder.fit(["a", 1], [1, 2]), "must hold text"),
        (lambda encoder: encoder.fit(TEXT, NUMBERS) or encoder.transform(NUMBERS), "must hold text"),
    ],
)
def test_dowhy_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(CatBoostEncoder())


def matrix_of(seed, dtype, rows=400, columns=170):
    """The first 128 columns hold only small whole numbers, and a larger one comes late.

    The next tile has a column with too many categories, and the last has one with other floats.
    """
    matrix = np.random.default_rng(seed).integers(1 + np.arange(columns) % 30, size=(rows, columns)).astype(dtype)
    matrix[-1, 40], matrix[:6, -1] = 45, [np.nan, np.nan, 0.5, -3, -0.0, 1e30]
    matrix[:, 130] = np.arange(rows) // 3
    return matrix


LAYOUTS = {
    "rows": np.array,
    "columns": np.asfortranarray,
    "part": lambda matrix: np.hstack([matrix, matrix])[:, : matrix.shape[1]],
    "reversed": lambda matrix: matrix[::-1, ::-1].copy()[::-1, ::-1],
}


@pytest.mark.parametrize("fitted", LAYOUTS)
@pytest.mark.parametrize("scored", LAYOUTS)
@pytest.mark.parametrize("class_", [blazing.TargetEncoder_f64, blazing.TargetEncoder_f32])
def test_blazing_by_definition(class_, fitted, scored):
    dtype = np.float32 if class_ is blazing.TargetEncoder_f32 else np.float64
    train, test, y = matrix_of(0, dtype), matrix_of(1, dtype)[:12], np.random.default_rng(2).random(400)
    test[:8, 40], y[3] = [np.nan, np.inf, 0.5, -1, -0.0, 45, 46, 2**32], np.nan
    encoder = pickle.loads(pickle.dumps(class_.fit(LAYOUTS[fitted](train), y, 2.0, min_samples_leaf=20)))
    encoded, picked = encoder.transform(LAYOUTS[scored](test)), [0, 29, 40, 127, 128, 130, 160, 169]
    assert (encoded.dtype, encoded.shape, encoder.transform(test[:0]).shape) == (dtype, test.shape, (0, 170))
    core = distenc.MeanEncoder(list(map(str, picked)), "y", smoothing=distenc.Sigmoid(20, 2), min_count=2)
    known, new = ({str(at): matrix[:, at] for at in picked} for matrix in (train, test))
    expected = oracle.scoring_values(core, known | {"y": y}, new)
    np.testing.assert_allclose(encoded[:, picked].T, expected, rtol=100 * np.finfo(dtype).eps)


@pytest.mark.skipif(sys.version_info >= (3, 11), reason="blazing_encoders has no build after Python 3.10")
@pytest.mark.parametrize("settings", [{}, {"smoothing": 3.0, "min_samples_leaf": 10}, {"min_samples_leaf": 0}])
@pytest.mark.parametrize(("name", "dtype"), [("TargetEncoder_f64", "f8"), ("TargetEncoder_f32", "f4")])
def test_the_real_blazing_encoders(name, dtype, settings):
    import blazing_encoders

    data, target = matrix_of(0, dtype), np.random.default_rng(2).random(400).astype(dtype)
    ours, real = (
        getattr(module, name).fit(data, target, **settings).transform(data) for module in (blazing, blazing_encoders)
    )
    assert ours.dtype == real.dtype
    np.testing.assert_allclose(ours, real, rtol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("step", [1, 0.5])
def test_blazing_does_not_copy_its_input(step, monkeypatch):
    monkeypatch.setattr("pyarrow.cpu_count", lambda: 2)
    data, target = matrix_of(0, "f8", 60_000, 200)[6:] * step, np.ones(59_994)
    encoder = blazing.TargetEncoder_f64.fit(data, target)
    assert traced_peak(lambda: encoder.fit(data, target)) < 0.3 * data.nbytes
    assert traced_peak(lambda: encoder.transform(data)) < 1.3 * data.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, data: fit(data, np.ones(2)), "target has 2 values, but there are 3 rows"),
        (lambda fit, data: fit(data, np.ones(4)), "target has 4 values"),
        (lambda fit, data: fit(data, np.full(3, np.inf)), "infinite"),
        (lambda fit, data: fit(data[:0], np.ones(0)), "No row has a label"),
        (lambda fit, data: fit(data, np.ones(3), smoothing=0.0), "smoothing must be"),
        (lambda fit, data: fit(data.astype("f4"), np.ones(3)), "a matrix of float64, not of float32"),
        (lambda fit, data: fit(data, np.ones(3)).transform(data[:, :1]), "has 1 columns"),
    ],
)
def test_blazing_errors(call, message):
    with pytest.raises(distenc.DistencError, match=message):
        call(blazing.TargetEncoder_f64.fit, np.ones((3, 2)))


def test_rows_that_are_sorted_by_y_are_taken_as_dowhy_takes_them():
    labels = np.repeat([0, 1], 200)
    values = CatBoostEncoder().fit_transform(np.array(["a"] * 400), labels)
    assert_close(values, (np.cumsum(labels) - labels + 0.5) / np.arange(1, 401))
