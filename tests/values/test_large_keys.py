"""Keys past `broadcast_rows`: they stay in files, and give the same values."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc import MeanEncoder
from distenc.stats import statistics
from distenc.storage.places import Place
from tests.support import oracle, samples
from tests.support.engines import Dask, Pandas, Spark
from tests.support.oracle import assert_close

#: The budget admits the first, but not the cells of its folds.
KEYS = ["shop", "user", ("city", "size")]


@pytest.fixture(autouse=True)
def small_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(statistics, "ROWS_PER_PART", 40)
    with distenc.set_options(broadcast_rows=8, work_dir=tmp_path / "it's [work]*"):
        yield


def encoder_of(scheme, **settings):
    encoder = samples.SCHEMES[scheme](**settings)
    encoder.columns = KEYS
    return encoder


def test_ordered_values(engine):
    train, encoder = samples.table(1), encoder_of("ordered", smoothing="auto", prior="visible")
    assert_close(engine.train(encoder, train), oracle.training_values(encoder, train))
    assert_close(Pandas().score(encoder, train), oracle.scoring_values(encoder, train, train))


@pytest.mark.parametrize(("scheme", "seed"), [("fold-by", 7), ("fold-column", 2), ("in-sample", 0)])
def test_values_by_cell(library, scheme, seed):
    train, encoder = samples.table(seed), encoder_of(scheme, **samples.settings(seed))
    assert_close(library.train(encoder, train), oracle.training_values(encoder, train))
    assert_close(Pandas().score(encoder, train), oracle.scoring_values(encoder, train, train))


@pytest.mark.smoke
def test_fitted_saved_loaded_and_joined(library, tmp_path):
    train, test, encoder = samples.table(3), samples.table(4), encoder_of("fold-by", unseen="null")
    encoder.fit(library.frame(train)).save(tmp_path / "model")
    loaded, expected = distenc.load(tmp_path / "model"), oracle.scoring_values(encoder, train, test)
    assert_close(library.score(loaded, test), expected)
    assert len(loaded.table("shop")) == 5
    with pytest.raises(ValueError, match=r"'user' has more categories than broadcast_rows"):
        loaded.table("user")
    with distenc.set_options(broadcast_rows=1000):
        whole = distenc.load(tmp_path / "model")
    assert whole.table("user")["count"].sum() == np.isfinite(train["y"].to_numpy()).sum()
    assert_close(Pandas().score(whole, test), expected)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_a_distributed_fit_never_gathers_a_large_key(distributed_engine, method):
    encoder = encoder_of("ordered")
    getattr(encoder, method)(distributed_engine.frame(samples.table(0)))
    assert len(encoder.table("shop")) == 5
    with pytest.raises(ValueError, match=r"not in memory. Read its Parquet files in .*totals-1"):
        encoder.table("user")


def test_types_are_matched_and_refused_as_in_memory(library):
    encoder = MeanEncoder(["k"], "y", unseen="error").fit(library.frame({"k": [*range(19), None], "y": range(20)}))
    assert_close(library.score(encoder, {"k": [7.0, None, -0.0]}), [7, 19, 0])
    with pytest.raises(library.lazy_error, match="had no labelled row at fit"):
        library.score(encoder, {"k": [7.5]})
    with pytest.raises(TypeError, match="Column 'k' holds text, but the encoder was fitted on integers"):
        library.score(encoder, {"k": ["7"]})
    assert library.score(encoder, {"k": pa.array([], pa.int64())}).size == 0


def test_no_task_writes_a_file_under_its_final_name(tmp_path, monkeypatch):
    """Dask's threads stand for tasks here. A file that was whole when it got its name is one that no twin can cut."""
    write, names = Place.write, []
    monkeypatch.setattr(Place, "write", lambda place, content: names.append(place.name) or write(place, content))
    encoder = encoder_of("ordered", label_delay=20)
    encoder.fit_transform(Dask("threads").frame(samples.table(0)))
    assert len(names) > 3
    assert all(name.endswith(".draft") for name in names)


def test_long_categories_count_by_their_bytes(distributed_engine):
    data = {"k": ["a" * 600, "b" * 600], "y": [1, 2]}
    with pytest.raises(ValueError, match="more categories than broadcast_rows"):
        MeanEncoder(["k"], "y").fit(distributed_engine.frame(data)).table("k")


def test_a_model_that_has_lost_a_file_is_refused(library, tmp_path):
    data = {"k": range(100), "y": [1] * 100}
    MeanEncoder(["k"], "y").fit(pd.DataFrame(data)).save(tmp_path / "model")
    loaded = distenc.load(tmp_path / "model")
    next(tmp_path.glob("model/tables/*/0/1.parquet")).unlink()
    with pytest.raises(library.lazy_error, match=r"cannot be found|does not exist"):
        library.score(loaded, data)


def test_a_work_dir_that_workers_do_not_share_is_refused(spark, tmp_path):
    """Each process has a `memory://` of its own."""
    engine = Spark(spark, tmp_path, "arrow", ansi=True)
    with distenc.set_options(work_dir="memory://unshared"), pytest.raises(FileNotFoundError, match="same work_dir"):
        encoder_of("ordered").fit_transform(engine.frame(samples.table(0)))


def test_dask_asks_from_a_read_of_its_own_and_notices_if_that_differs():
    encoder, shift = MeanEncoder(["k"], "y").fit(pd.DataFrame({"k": range(20), "y": range(20)})), [0]

    def read(start, columns=("k", "other")):
        return pd.DataFrame({"k": [start + shift[0] * len(columns)], "other": 0})[list(columns)]

    scored = encoder.transform(dd.from_map(read, [3, 5], meta=read(0)))
    assert scored.compute()["k_te"].tolist() == [3, 5]
    shift[0] = 1
    with pytest.raises(ValueError, match="categories differ"):
        scored.compute()


@pytest.mark.parametrize("given", [{"broadcast_rows": -1}, {"broadcast_rows": "many"}, {"work_dir": 7}])
def test_impossible_options_are_refused(given):
    with pytest.raises(distenc.DistencError, match=next(iter(given))):
        distenc.set_options(**given)
