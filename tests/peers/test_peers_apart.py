"""Agreement with, and differences from, libraries that need a process of their own: H2O and NVTabular."""

import contextlib
import json
import socket
import sys
import time
import venv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import distenc
from tests.support.oracle import assert_close
from tests.support.processes import finish, free_port, processes

pytestmark = pytest.mark.cluster

KEYS = ["few", "many"]
CROSS = ("few", "many")
FOLDS = 5
BLENDING = distenc.Sigmoid(10, 20)


def rows(seed, size=300, nulls=()):
    random = np.random.default_rng(seed)
    few, many = random.integers(5, size=size), random.integers(200, size=size)
    frame = pd.DataFrame({"few": [f"f{code}" for code in few], "many": [f"m{code}" for code in many]})
    frame = frame.assign(y=random.normal(few).round(3), fold=random.integers(FOLDS, size=size), row=np.arange(size))
    return frame.assign(**{name: frame[name].mask(random.random(size) < 0.1) for name in nulls})


def trained(encoder, frame):
    return encoder.fit_transform(frame)[encoder.output_columns].to_numpy()


def scored(encoder, frame):
    return encoder.transform(frame)[encoder.output_columns].to_numpy()


def free_pair_of_ports():
    while True:
        port = free_port()
        with contextlib.suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", port + 1)):
            return port


@pytest.fixture(scope="module")
def h2o(java, tmp_path_factory):
    """Gives a function that fits H2O's encoder, and returns its values for the training rows and for new ones."""
    import h2o  # not at the top, as it replaces `sys.excepthook` in every run that collects this file

    folder, port = tmp_path_factory.mktemp("h2o"), free_pair_of_ports()
    (folder / "nodes").write_text(f"127.0.0.1:{port}\n")  # without a list of nodes, it looks for them by multicast

    def upload(frame):
        frame.to_csv(folder / "rows.csv", index=False)
        types = dict.fromkeys(KEYS, "enum")
        return h2o.upload_file(str(folder / "rows.csv"), header=1, col_types=types, na_strings=[""])

    def values(frame):
        names, *lines = frame[[name for name in frame.names if name.endswith("_te")]].as_data_frame(use_pandas=False)
        return pd.DataFrame(np.array(lines, float), columns=names)

    def encode(train, test, keys=KEYS, **settings):
        groups = [key if isinstance(key, str) else list(key) for key in keys]
        peer, train = h2o.estimators.H2OTargetEncoderEstimator(columns_to_encode=groups, **settings), upload(train)
        peer.train(y="y", training_frame=train)
        return values(peer.transform(train, as_training=True)), values(peer.transform(upload(test)))

    with processes(folder) as start, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DO_NOT_TRACK", "1")
        server = start(
            *("java", "-Xmx1g", "-jar", Path(h2o.__file__).parent / "backend/bin/h2o.jar", "-name", f"test-{port}"),
            *("-ip", "127.0.0.1", "-web_ip", "127.0.0.1", "-port", str(port), "-flatfile", "nodes"),
            *("-ice_root", folder, "-notify_local", folder / "ready"),
            DO_NOT_TRACK="1",
        )
        deadline = time.monotonic() + 60
        while not (folder / "ready").exists():  # an open port alone might be another program's
            assert server.poll() is None and time.monotonic() < deadline, server.log.read_text()[-5000:]
            time.sleep(0.1)
        with contextlib.closing(h2o.connect(url=f"http://127.0.0.1:{port}", verbose=False)):
            yield encode


K_FOLD = {"data_leakage_handling": "k_fold", "fold_column": "fold"}


def out_of_fold(keys, smoothing):
    return distenc.TargetEncoder(keys, "y", fold_column="fold", smoothing=smoothing, prior="mean")


@pytest.mark.parametrize(
    ("settings", "ours"),
    [
        ({}, distenc.MeanEncoder([*KEYS, CROSS], "y")),
        ({"blending": True}, distenc.MeanEncoder([*KEYS, CROSS], "y", smoothing=BLENDING)),
        (
            {"blending": True, "inflection_point": 3, "smoothing": 2},
            distenc.MeanEncoder([*KEYS, CROSS], "y", smoothing=distenc.Sigmoid(3, 2)),
        ),
        (K_FOLD, out_of_fold([*KEYS, CROSS], 0)),
    ],
    ids=["none", "blending", "inflection_point", "k_fold"],
)
def test_h2o(h2o, settings, ours):
    train, test = rows(0, nulls=["y"]), rows(1)
    training, scoring = h2o(train, test, ours.columns, noise=0, **settings)
    assert list(training) == ["few_te", "many_te", "few:many_te"]
    assert_close(trained(ours, train), training)
    assert_close(scored(ours, test), scoring)


def test_h2o_blends_folds_alike_but_scores_with_each_row_counted_once_for_every_other_fold(h2o):
    train, test = rows(0), rows(1)
    training, scoring = h2o(train, test, noise=0, blending=True, **K_FOLD)
    ours = out_of_fold(KEYS, BLENDING)
    assert_close(trained(ours, train), training)
    assert not np.allclose(scored(ours, test), scoring)
    scaled = distenc.MeanEncoder(KEYS, "y", smoothing=distenc.Sigmoid(10 / (FOLDS - 1), 20 / (FOLDS - 1)))
    assert_close(scored(scaled.fit(train), test), scoring)


def test_h2o_adds_noise_by_default_even_at_scoring(h2o):
    train, test, ours = rows(0), rows(1), distenc.MeanEncoder(KEYS, "y")
    training, scoring = h2o(train, test, seed=0)
    assert 0.009 < np.abs(trained(ours, train) - training.to_numpy()).max() <= 0.01
    assert 0.009 < np.abs(scored(ours, test) - scoring.to_numpy()).max() <= 0.01


def test_h2o_encodes_the_last_of_two_classes(h2o):
    train, test, ours = rows(0), rows(1), distenc.MeanEncoder(KEYS, "y")
    train["y"] = np.where(train["y"] > 2, "yes", "no")
    training, scoring = h2o(train, test[KEYS], noise=0)
    assert_close(trained(ours, train), training)
    assert_close(scored(ours, test), scoring)


def test_h2o_gives_the_prior_to_nulls_if_it_was_fitted_without_any(h2o):
    train, test = rows(0), rows(1, nulls=KEYS)
    assert_close(scored(distenc.MeanEncoder(KEYS, "y").fit(train), test), h2o(train, test, noise=0)[1])


def test_h2o_scores_unseen_categories_as_null_if_it_was_fitted_with_nulls(h2o):
    train, test, ours = rows(0, nulls=KEYS), rows(1, nulls=KEYS), distenc.MeanEncoder(KEYS, "y")
    training, scoring = h2o(train, test, noise=0)
    assert_close(trained(ours, train), training)
    assert not np.allclose(scored(ours, test), scoring)
    assert_close(scored(ours, test.assign(many=test["many"].where(test["many"].isin(train["many"])))), scoring)


def test_h2o_mixes_up_a_cross_with_nulls_if_it_follows_its_own_columns(h2o):
    train = rows(0, nulls=KEYS)
    ours = trained(distenc.MeanEncoder([CROSS], "y"), train)[:, 0]
    first, last = (h2o(train, train, keys, noise=0)[0]["few:many_te"] for keys in ([CROSS, *KEYS], [*KEYS, CROSS]))
    assert_close(ours, first)
    complete = train[KEYS].notna().all(axis=1)
    assert not np.allclose(ours[complete], last[complete])


#: NVTabular needs pandas 1, and so cannot share an environment with distenc. It leaves the others open, and breaks on
#: their new releases.
NVTABULAR_PINS = [
    "nvtabular==23.8.0",
    "merlin-core==23.8.0",
    "merlin-dataloader==23.8.0",
    "dask-cuda==23.8.0",
    "numba==0.60.0",
    "numpy==1.26.4",
    "pandas==1.5.3",
    "pyarrow==14.0.2",
    "scipy==1.11.4",
]
NVTABULAR_SCRIPT = """
import json, sys
import nvtabular, pandas

keys, settings, partitions = json.loads(sys.argv[1])
workflow = nvtabular.Workflow(keys >> nvtabular.ops.TargetEncoding("y", **settings))
for name, encode in [("train", workflow.fit_transform), ("test", workflow.transform)]:
    rows = nvtabular.Dataset(pandas.read_csv(f"{name}.csv"), cpu=True, npartitions=partitions)
    encode(rows).compute().to_parquet(f"{name}.parquet", index=False)
"""


@pytest.fixture(scope="module")
def nvtabular(tmp_path_factory):
    """Gives a function that fits NVTabular's encoder, and returns its values for the training rows and for new ones."""
    if sys.version_info >= (3, 12):
        pytest.skip("pandas 1 has no wheels after Python 3.11")
    folder = tmp_path_factory.mktemp("nvtabular")
    venv.create(folder / "venv", symlinks=True)
    python = folder / "venv/bin/python"

    def encode(train, test, keys=KEYS, partitions=1, **settings):
        train.to_csv(folder / "train.csv", index=False)
        test.to_csv(folder / "test.csv", index=False)
        # Without bytecode, each run would compile all that it imports.
        finish(
            start(python, "-c", NVTABULAR_SCRIPT, json.dumps([keys, settings, partitions]), PYTHONDONTWRITEBYTECODE="")
        )
        return pd.read_parquet(folder / "train.parquet"), pd.read_parquet(folder / "test.parquet")

    with processes(folder) as start:
        pip = sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", python
        finish(start(*pip, "install", "--no-compile", *NVTABULAR_PINS))
        yield encode


def nvtabular_folds(size):
    return np.random.RandomState(42).choice(3, size)


def test_nvtabular_without_folds(nvtabular):
    train, test, ours = rows(0), rows(1), distenc.MeanEncoder([*KEYS, CROSS], "y", smoothing=3)
    training, scoring = nvtabular(train, test, ours.columns, kfold=1, p_smooth=3, out_dtype="float64")
    names = ["TE_few_y", "TE_many_y", "TE_few_many_y"]
    assert_close(trained(ours, train), training[names])
    assert_close(scored(ours, test), scoring[names])


def test_nvtabular_by_default_draws_the_same_folds_in_each_partition(nvtabular):
    train = rows(0).assign(fold=np.tile(nvtabular_folds(150), 2))
    ours = distenc.TargetEncoder(KEYS, "y", fold_column="fold", smoothing=20, prior="mean", dtype="float32")
    training, _ = nvtabular(train, rows(1), partitions=2)
    assert set(training.dtypes) == {np.dtype("float32")}
    np.testing.assert_allclose(trained(ours, train), training, rtol=1e-6)


def test_nvtabular_scores_new_rows_out_of_a_random_fold(nvtabular):
    train, test = (rows(seed).assign(fold=nvtabular_folds(300)) for seed in (0, 1))
    ours = out_of_fold(["many"], 20)
    cells = ours.fit_transform(train).drop_duplicates(["many", "fold"])
    scoring = nvtabular(train, test, ["many"], out_dtype="float64")[1]
    assert not np.allclose(scored(ours, test), scoring)
    assert_close(test.merge(cells, "left", ["many", "fold"])["many_te"].fillna(ours.prior_), scoring)


def test_nvtabular_sums_the_labels_of_a_null_key_but_does_not_count_them(nvtabular):
    train, ours = rows(0, nulls=["few"]), distenc.MeanEncoder(["few"], "y", smoothing=20)
    training, null = nvtabular(train, train, ["few"], kfold=1, out_dtype="float64")[0], train["few"].isna()
    assert_close(trained(ours, train)[~null], training[~null])
    assert_close(training[null], [ours.prior_ + train["y"][null].sum() / 20] * null.sum())


def test_nvtabular_counts_a_null_label_as_zero_except_in_the_prior(nvtabular):
    train = rows(0, nulls=["y"])
    ours = distenc.MeanEncoder(KEYS, "y", smoothing=20, prior=train["y"].mean())
    assert_close(trained(ours, train.fillna({"y": 0})), nvtabular(train, train, kfold=1, out_dtype="float64")[0])


def test_a_given_prior_does_what_nvtabulars_target_mean_cannot(nvtabular):
    train = rows(0)
    mean = train["y"].mean()
    with pytest.raises(AssertionError, match="'NoneType' object has no attribute 'index'"):
        nvtabular(train, train, target_mean=mean)
    ours = distenc.MeanEncoder(KEYS, "y", smoothing=20, prior=mean)
    assert_close(trained(ours, train), nvtabular(train, train, kfold=1, out_dtype="float64")[0])
