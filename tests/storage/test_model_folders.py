"""Saved models."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import distenc
from distenc import CatBoostEncoder, MeanEncoder
from distenc.storage import manifests, parquet_tables
from tests.support import feature_sets, oracle, samples
from tests.support.engines import Pandas
from tests.support.oracle import assert_close

SAVED = Path(__file__).parent / "samples"
SAVED_ROWS = {"k": list("aaab"), "n": [1, 1, None, 2], "y": ["yes", "no"] * 2, "t": [1, 2, 3, 4], "z": [5, 7, 7, 5]}
CROSS = ("k", distenc.Binned("n", [1.5]))
SAVED_ENCODERS = {
    1: CatBoostEncoder(["k", ("k", "n")], "y", order_by="t", min_count=1),
    2: CatBoostEncoder(
        ["k", CROSS], ["y", "z"], order_by="t", label_delay=1, half_life=3, weight="t", prior="mean",
        outputs=["mean", "variance", "share"], parents={CROSS: "k"}, target_type={"z": "multiclass"},
    ),
    3: CatBoostEncoder(
        ["k", CROSS], "y", order_by="t", label_delay=2, half_life=[None, 3], refresh=2, refresh_offset=1,
        prior=distenc.Visible(0.25),
    ),
    4: distenc.FeatureSet([
        CatBoostEncoder(["k"], "y", order_by="t", label_delay=2, prior=distenc.Visible(0.25)),
        distenc.HistoryEncoder(["k", CROSS], "n", order_by="t", half_life=3, outputs=["std", "last", "since"]),
    ]),
}  # fmt: skip


def fitted(label):
    return MeanEncoder(["k"], "y").fit(pd.DataFrame({"k": ["a"], "y": [label]}))


@pytest.mark.parametrize(("seed", "scheme"), list(enumerate(samples.SCHEMES)))
def test_a_loaded_encoder_is_the_saved_one(tmp_path, seed, scheme):
    train, encoder = samples.table(seed), samples.SCHEMES[scheme](**samples.settings(seed), prefix="p_")
    trained = Pandas().train(encoder, train)
    encoder.save(tmp_path)
    loaded = distenc.load(tmp_path)
    assert (repr(loaded), loaded.smoothing_, loaded.prior_) == (repr(encoder), encoder.smoothing_, encoder.prior_)
    for key in samples.KEYS:
        pd.testing.assert_frame_equal(loaded.table(key), encoder.table(key))
    assert_close(Pandas().score(loaded, train), Pandas().score(encoder, train))
    assert_close(Pandas().train(loaded, train), trained)


def test_a_model_from_any_engine_scores_where_there_is_neither_spark_nor_dask(library, tmp_path):
    train, encoder = samples.table(0), samples.SCHEMES["fold-by"]()
    encoder.fit(library.frame(train)).save(tmp_path / "model")
    Pandas().frame(train).to_parquet(tmp_path / "rows")
    script = (
        "import sys; sys.modules.update(pyspark=None, dask=None, distributed=None); import distenc, pandas;"
        "distenc.load('model').transform(pandas.read_parquet('rows')).to_parquet('scored')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    scored = Pandas().values(encoder, pd.read_parquet(tmp_path / "scored"))
    assert_close(scored, oracle.scoring_values(encoder, train, train))


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_each_save_adds_a_version(tmp_path, scheme):
    path = f"{scheme}{tmp_path}/it's a [model]*"
    for label in (1, 2, 3):
        fitted(label).save(path)
    assert [distenc.load(path, version=version).prior_ for version in (None, 1, 2)] == [3, 1, 2]
    with pytest.raises(FileNotFoundError, match=r"no version 4. It has \[1, 2, 3\]"):
        distenc.load(path, version=4)


@pytest.mark.parametrize("store", ["local", "without links", "memory"])
def test_of_two_writers_of_one_version_the_second_fails(tmp_path, monkeypatch, store):
    path, write = f"{'memory://' * (store == 'memory')}{tmp_path}/[model]", parquet_tables.to_parquet

    def overtaken(statistics):
        monkeypatch.setattr(parquet_tables, "to_parquet", write)
        fitted(1).save(path)
        return write(statistics)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(parquet_tables, "to_parquet", overtaken)
    if store == "without links":
        monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(FileExistsError, match="Another writer saved version 1"):
        fitted(2).save(path)
    assert distenc.load(path).prior_ == 1


def test_a_path_that_holds_no_model(tmp_path):
    with pytest.raises(FileNotFoundError, match="no saved model"):
        distenc.load(tmp_path / "nothing")
    (tmp_path / "file").write_text("kept")
    with pytest.raises(ValueError, match="is a file"):
        fitted(1).save(tmp_path / "file")


@pytest.mark.parametrize("pattern", ["manifest-*", "tables/*/*/*"])
@pytest.mark.parametrize("content", [b"", b"{}", b"[1]"])
def test_a_damaged_model_is_refused(tmp_path, pattern, content):
    fitted(1).save(tmp_path)
    next(tmp_path.glob(pattern)).write_bytes(content)
    with pytest.raises(distenc.DistencError, match="is damaged"):
        distenc.load(tmp_path)


def test_a_changed_number_in_a_manifest_is_refused(tmp_path):
    fitted(1).save(tmp_path)
    manifest = next(tmp_path.glob("manifest-*"))
    manifest.write_text(manifest.read_text().replace('"min_count": 1', '"min_count": 9'))
    with pytest.raises(distenc.DistencError, match="does not match its checksum"):
        distenc.load(tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest-000001.json").write_text(json.dumps({"format_version": manifests.FORMAT_VERSION + 1}))
    with pytest.raises(distenc.DistencError, match="Upgrade distenc"):
        distenc.load(tmp_path)


@pytest.mark.parametrize("version", range(1, manifests.FORMAT_VERSION + 1))
def test_a_model_of_every_format_opens(version):
    """Each was fitted on `SAVED_ROWS`, the last two as a batch."""
    encoder, new = distenc.load(SAVED / f"format-{version}"), {"k": ["a", "b", "c"], "n": [None, 2, 1]}
    new["t"] = [9] * 3
    definition = feature_sets if version == 4 else oracle
    assert repr(encoder) == repr(SAVED_ENCODERS[version])
    assert encoder.batches_ == ["second"]
    assert_close(Pandas().score(encoder, new), definition.scoring_values(encoder, SAVED_ROWS, new))
    encoder.partial_fit(pd.DataFrame(SAVED_ROWS))
    twice = {name: values * 2 for name, values in SAVED_ROWS.items()}
    assert_close(Pandas().score(encoder, new), definition.scoring_values(encoder, twice, new))
