"""Paths with a scheme, the names under which Spark gets them, and writing from tasks."""

import os
from pathlib import Path

import pandas as pd
import pytest

import distenc
from distenc.backends.spark.files import spark_url
from distenc.storage import places as files
from distenc.storage.places import Place
from tests.support import stores  # noqa: F401  registers likehdfs://


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return distenc.MeanEncoder(["k"], "y").fit(pd.DataFrame({"k": ["a"], "y": [3]}))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("dbfs:/Volumes/a/m", "can only be reached on Databricks"),
        (Path("hdfs://namenode/m"), "Write 'hdfs://namenode/m'"),
        ("s3:/bucket/m", "Write 's3://bucket/m'"),
        (Path("s3://bucket/m"), "as pathlib.Path leaves it"),
        ("abfss:/box@account/m", "one slash"),
        ("nothing://bucket/m", "cannot be used"),
    ],
)
def test_a_scheme_never_becomes_a_local_folder(encoder, path, message):
    for call in (encoder.save, distenc.load, encoder.to_sql("t").write):
        with pytest.raises(distenc.DistencError, match=message):
            call(path)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("path", "folder"),
    [("./dbfs:/m", "dbfs:/m"), ("m:v2", "m:v2"), ("at 10:30/m", "at 10:30/m"), ("file:{here}/m", "m")],
)
def test_a_local_path_may_hold_a_colon(encoder, tmp_path, path, folder):
    encoder.save(path.format(here=tmp_path))
    assert distenc.load(tmp_path / folder).prior_ == 3


@pytest.mark.parametrize(
    ("given", "for_python", "for_spark"),
    [
        ("/Volumes/main/ads/files/m", "/Volumes/main/ads/files/m", "/Volumes/main/ads/files/m"),
        ("dbfs:/Volumes/main/ads/files/m", "/Volumes/main/ads/files/m", "/Volumes/main/ads/files/m"),
        ("/dbfs/encoders/m", "/dbfs/encoders/m", "dbfs:/encoders/m"),
        ("dbfs:/encoders/m", "/dbfs/encoders/m", "dbfs:/encoders/m"),
        ("/Workspace/Shared/m", "/Workspace/Shared/m", "file:///Workspace/Shared/m"),
    ],
)
def test_the_mounts_of_databricks(monkeypatch, given, for_python, for_spark):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "15.4")
    place = Place.of(given).resolved() / "part"
    assert (place.path, spark_url(place)) == (f"{for_python}/part", f"{for_spark}/part")


def test_elsewhere_they_are_local_folders():
    assert spark_url(Place.of("/Volumes/Backup/m")) == "file:///Volumes/Backup/m"  # as on macOS


def test_a_windows_drive_is_no_host():
    assert files.file_url("C:/Users/a/m") == "file:///C:/Users/a/m"


@pytest.mark.parametrize("store", ["", "likehdfs://"])
def test_a_tasks_twin_that_dies_while_it_writes_spoils_nothing(tmp_path, monkeypatch, store):
    file = Place.of(f"{store}{tmp_path}") / "carries" / "0"
    file.write_from_task(b"whole")
    file.write_from_task(b"whole")
    assert file.parents()[0].names() == ["0"]
    write = Place.write

    def killed(self, content):
        write(self, content[:2])
        raise KeyboardInterrupt

    monkeypatch.setattr(Place, "write", killed)
    with pytest.raises(KeyboardInterrupt):
        file.write_from_task(b"whole")
    assert file.read() == b"whole"
