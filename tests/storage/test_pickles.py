"""Pickles: those that earlier releases wrote still open, and new ones name nothing private."""

import copy
import io
import json
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from dask.base import tokenize
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import distenc
import distenc.sklearn
import distenc.spark
from distenc.storage.budget import Budget
from tests.storage.samples import make_pickles
from tests.storage.samples.make_pickles import MATRIX, ROWS
from tests.support import oracle, samples
from tests.support.engines import Pandas, from_parts
from tests.support.oracle import assert_close

SAMPLES = Path(make_pickles.__file__).parent
NEW_ROWS = pd.concat([ROWS, ROWS[:1].assign(k="new", n=9.0)], ignore_index=True)

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def scores(name, fitted):
    """What one of `make_pickles.fitted` gives new rows."""
    if name == "blazing":
        return fitted.transform(MATRIX + (MATRIX == 2))
    if name == "blazing-floats":
        return fitted.transform((MATRIX + (MATRIX == 2)) * 0.37)
    if name == "dowhy":
        return fitted.transform(NEW_ROWS["k"].to_numpy(str))
    if name.startswith("sklearn"):
        return fitted.transform(NEW_ROWS[["k", "t"]])
    fitted = fitted.fit(ROWS) if name == "unfitted" else fitted
    return fitted.transform(NEW_ROWS)[fitted.output_columns].to_numpy(float)


def names_in(pickled):
    """The names that opening a pickle takes from distenc."""
    names = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("distenc"):
                names.add((module, name))
            return super().find_class(module, name)

    Recording(io.BytesIO(pickled)).load()
    return names


def is_public(module, name):
    public_modules = ("distenc", "distenc.sklearn", "distenc.spark", "distenc.compat.blazing", "distenc.compat.dowhy")
    return module in public_modules and name in sys.modules[module].__all__


@pytest.mark.parametrize("suffix", ["pickle", "joblib"])
@pytest.mark.parametrize("format_version", [1, 2, 3, 4])
def test_what_each_release_pickled_opens_whole(format_version, suffix):
    fresh = make_pickles.fitted(format_version)
    file = SAMPLES / f"encoders-{format_version}.{suffix}"
    opened = pickle.loads(file.read_bytes()) if suffix == "pickle" else joblib.load(file)
    assert list(opened) == list(fresh)
    for name, expected in fresh.items():
        for encoder in (opened[name], pickle.loads(pickle.dumps(opened[name]))):
            assert type(encoder) is type(expected)
            assert_close(scores(name, encoder), scores(name, expected))
            if not name.startswith(("blazing", "dowhy")):
                assert repr(encoder) == repr(expected)


@pytest.mark.parametrize("format_version", [1, 2, 3, 4])
def test_an_old_pickle_goes_on_from_its_batches_and_its_waiting_labels(format_version, tmp_path):
    fresh = make_pickles.fitted(format_version)
    opened = pickle.loads((SAMPLES / f"encoders-{format_version}.pickle").read_bytes())
    assert opened["ordered"].batches_ == ["second"]
    for name in fresh.keys() & {"ordered", "folds", "timed", "refreshed", "counts", "set"}:
        for encoder in (fresh[name], opened[name]):
            encoder.partial_fit(ROWS.assign(t=ROWS["t"] + 6), "later")
        opened[name].save(tmp_path / name)
        assert_close(scores(name, distenc.load(tmp_path / name)), scores(name, fresh[name]))


def test_an_old_pickle_opens_before_distenc_is_imported():
    script = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))[0].getOrderCol())"
    ran = subprocess.run([sys.executable, "-c", script, SAMPLES / "spark-ml-2.pickle"], capture_output=True, text=True)
    assert ran.stdout.strip() == "Shuffled(columns=('t',), seed=0)", ran.stderr


@pytest.mark.parametrize("format_version", [1, 2, 3, 4])
def test_spark_stages_that_each_release_pickled(spark, format_version):
    fresh = make_pickles.fitted_stages(spark)
    opened = pickle.loads((SAMPLES / f"spark-ml-{format_version}.pickle").read_bytes())
    rows = spark.createDataFrame([("a", 1, 1), ("b", 0, 2), ("new", 0, 3)], "k string, y long, t long")
    assert all(is_public(*name) for name in names_in(pickle.dumps(opened)))
    if format_version > 1:  # the first was fitted on other rows, and has its own test
        saved = distenc.spark.CatBoostEncoderModel.load(str(SAMPLES / f"spark-ml-{format_version}"))
        assert saved.transform(rows).collect() == fresh[1].transform(rows).collect()
    for estimator, model in (opened, pickle.loads(pickle.dumps(opened))):
        assert model.uid == estimator.uid == opened[0].uid
        assert model.transform(rows).collect() == fresh[1].transform(rows).collect()
        assert estimator.fit(rows).transform(rows).collect() == fresh[0].fit(rows).transform(rows).collect()


def test_a_new_pickle_names_only_public_classes():
    names = names_in(pickle.dumps(make_pickles.fitted(4)))
    assert ("distenc", "Binned") in names
    assert [name for name in names if not is_public(*name)] == []


def test_a_pickle_holds_its_large_keys(library, tmp_path):
    train = samples.table(0)
    with distenc.set_options(broadcast_rows=8, work_dir=tmp_path / "work"):
        distenc.MeanEncoder(["shop", "user"], "y").fit(Pandas().frame(train)).save(tmp_path / "model")
        pickled = pickle.dumps(distenc.load(tmp_path / "model"))
        (tmp_path / "model").rename(tmp_path / "elsewhere")
        encoder = pickle.loads(pickled)
        assert not encoder._models.is_in_memory
        assert_close(library.score(encoder, train), oracle.scoring_values(encoder, train, train))


def test_a_pickle_of_a_later_format_is_refused():
    state = distenc.MeanEncoder(["k"], "y").fit(ROWS).__getstate__()
    model = state["_fit"]["model"]
    later = json.dumps(json.loads(model["manifest"]) | {"format_version": 99})
    state["_fit"]["model"] = model | {"manifest": later}
    with pytest.raises(ValueError, match=r"pickled encoder has format 99.*Upgrade distenc"):
        distenc.MeanEncoder(["k"], "y").__setstate__(state)


def test_an_unpickled_large_key_moves_to_where_a_cluster_reaches_it(tmp_path):
    with distenc.set_options(broadcast_rows=0):
        fitted = distenc.MeanEncoder(["k"], "y").fit(from_parts([ROWS]))
        model = pickle.loads(pickle.dumps(fitted))._models.lead
        with pytest.raises(ValueError, match="work_dir"):
            Budget.current(on_this_machine=False).applied_to(model)
        with distenc.set_options(work_dir=tmp_path):
            (table,) = Budget.current(on_this_machine=False).applied_to(model).tables
    assert table.folder_url.startswith(tmp_path.as_uri())
    assert table.label_counts.tolist() == [ROWS["y"].count()]


class Guarded(distenc.MeanEncoder):
    """A subclass with an attribute that cannot be pickled."""

    def __getstate__(self):
        return {name: value for name, value in super().__getstate__().items() if name != "guard"}


def test_a_subclass_decides_what_its_pickle_holds():
    encoder = Guarded(["k"], "y").fit(ROWS)
    encoder.guard = threading.Lock()
    encoder.note = 1
    for other in (pickle.loads(pickle.dumps(encoder)), copy.deepcopy(encoder)):
        assert (other.note, hasattr(other, "guard"), tokenize(other)) == (1, False, tokenize(encoder))
    pinned = encoder.transform
    tokenize(pinned)
    assert pickle.loads(pickle.dumps(pinned))(ROWS).equals(encoder.transform(ROWS))


class Stage(distenc.spark.CatBoostEncoder):
    def __init__(self, key):
        super().__init__(inputCols=[key])
        self.note = 1
        self._setDefault(smoothing=9.0)


def test_the_fronts_keep_what_was_added_to_them():
    stage = pickle.loads(pickle.dumps(Stage("k")))
    assert (stage.getInputCols(), stage.note, stage.getSmoothing(), stage.isSet("smoothing")) == (["k"], 1, 9, False)
    blazing = make_pickles.fitted(2)["blazing"]
    blazing.note = 1
    assert pickle.loads(pickle.dumps(blazing)).note == 1


def test_a_deep_copy_has_parameters_of_its_own():
    encoder = distenc.MeanEncoder(["k"], "y").fit(ROWS)
    other = copy.deepcopy(encoder)
    other.columns.append("n")
    assert encoder.columns == ["k"]
    assert_close(scores("copy", other), scores("original", encoder))


@pytest.fixture
def pipeline():
    encoder = distenc.sklearn.CatBoostEncoder(["k", distenc.Binned("n", [1.5])], smoothing=distenc.Sigmoid(2, 1))
    return make_pipeline(encoder, Ridge()).fit(ROWS[["k", "n"]], ROWS["y"])


TRUSTED = ["distenc.Binned", "distenc.CatBoostEncoder", "distenc.Sigmoid", "distenc.sklearn.CatBoostEncoder"]


def test_skops_needs_to_trust_only_public_classes(pipeline):
    content = skops.io.dumps(pipeline)
    assert skops.io.get_untrusted_types(data=content) == TRUSTED
    rows = NEW_ROWS[["k", "n"]]
    np.testing.assert_array_equal(skops.io.loads(content, trusted=TRUSTED).predict(rows), pipeline.predict(rows))


@pytest.mark.filterwarnings("ignore:.*Any type hint is inferred", "ignore::DeprecationWarning")  # within MLflow
def test_mlflow_saves_and_loads_a_pipeline(pipeline, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    import mlflow.sklearn

    mlflow.sklearn.save_model(pipeline, "model", skops_trusted_types=TRUSTED, pip_requirements=["distenc"])
    assert (tmp_path / "model" / "model.skops").is_file()
    rows = NEW_ROWS[["k", "n"]]
    np.testing.assert_array_equal(mlflow.sklearn.load_model("model").predict(rows), pipeline.predict(rows))
