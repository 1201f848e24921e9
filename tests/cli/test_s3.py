"""An S3-compatible server, SeaweedFS, on loopback."""

import itertools
import subprocess
import sys

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from deltalake import write_deltalake

import distenc
from distenc.errors import ConcurrentSaveError
from distenc.storage.model_folders import ModelFolder
from distenc.storage.places import Place
from tests.support.commands import STRICT, day, read
from tests.support.object_store import access_to, s3_server
from tests.support.processes import processes

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with processes(tmp_path_factory.mktemp("s3")) as start, pytest.MonkeyPatch.context() as patch:
        for name, value in access_to(s3_server(start)).items():
            patch.setenv(name, value)
        fs = fsspec.filesystem("s3")
        fs.mkdir("lake")
        for number in range(3):
            pq.write_table(pa.table(day(number)), f"lake/in/t={number}/part.parquet", filesystem=fs)
        yield fs
        fs.clear_instance_cache()


def values(store, path):
    store.invalidate_cache()
    return read(path, filesystem=store, partitioning=None)["k_te"].to_pylist()


@pytest.mark.parametrize("engine", ["pandas", "dask"])
def test_a_schedule_in_a_store(cli, store, engine):
    cli.engine, root = engine, f"lake/{engine} [1]"
    model = f"--model 's3://{root}/m' --broadcast-rows 0 --work-dir s3://lake/work"
    cli(f"fit s3://lake/in/t=0 {model} {STRICT}")
    for number in (1, 1, 2):
        output = f"--output 's3://{root}/out' --overwrite --report 's3://{root}/report'"
        cli(f"update s3://lake/in/t={number} {model} --batch-id {number} {output} --keep-versions 2")
    assert values(store, f"{root}/out") == [0.25] * 4
    cli(f"rollback 's3://{root}/m' --before-batch 2")
    store.pipe_file(f"{root}/new.csv", b"k\na\n")
    cli(f"transform 's3://{root}/new.csv' {model} --output 's3://{root}/scored.csv'")
    assert store.cat_file(f"{root}/scored.csv") == b'"k","k_te"\n"a",0.25\n'
    assert [name for name in store.find(root) if "/." in name] == [f"{root}/.scored.csv.lineage"]
    assert not Place.of("s3://lake/work").files()
    assert "never replaced" in cli.fails(f"transform 's3://{root}/new.csv' {model} --output s3://lake/in --overwrite")


def test_delta_tables_a_correction_and_forgetting_in_a_store(cli, store, monkeypatch):
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    write_deltalake("s3://lake/events", pa.concat_tables(map(pa.table, map(day, range(3)))), partition_by=["t"])
    places = "--model s3://lake/nightly --output s3://lake/train --output-format delta"
    cli(f"fit s3://lake/events/t=0 {places} {STRICT}")
    for number, flags in ((1, ""), (2, ""), (1, "--replace")):
        cli(f"update s3://lake/events/t={number} {places} --batch-id {number} {flags}")
    assert distenc.Files("s3://lake/train").to_arrow().sort_by("t")["k_te"].to_pylist() == [1, 0.5, 0.5] + [0.25] * 4
    cli("forget s3://lake/nightly --column k --values a")
    assert not any(len(distenc.load("s3://lake/nightly", version=version).table("k")) for version in range(1, 5))


@pytest.mark.parametrize("flags", ["--model s3://lkae/m", "--model m --output s3://lkae/out"])
def test_a_mistyped_bucket_is_not_made(cli, store, flags):
    assert "There is no bucket 'lkae'" in cli.fails(f"fit s3://lake/in {STRICT} {flags}")
    frame = distenc.Files("s3://lake/in")
    for write in (frame.write, distenc.MeanEncoder(["k"], "y").fit(frame).save):
        with pytest.raises(ValueError, match="There is no bucket 'lkae'"):
            write("s3://lkae/out")
    assert store.ls("", refresh=True) == ["lake"]


def test_the_markers_of_folders_are_no_files(cli, store):
    for key in ("marked/", "marked/t=1/", "marked/t=1_$folder$", "marked/t=2/", "marked_$folder$", "scored/"):
        store.call_s3("put_object", Bucket="lake", Key=key, Body=b"")
    store.copy("lake/in/t=1/part.parquet", "lake/marked/t=1/part.parquet")
    cli(f"fit s3://lake/marked --model m {STRICT} --output s3://lake/scored")
    assert values(store, "lake/scored") == [1, 1]
    assert len(distenc.Files("s3://lake/marked/").to_arrow()) == 2
    store.pipe_file("lake/marked/t=1/part.parquet._COPYING_", b"PAR1")
    store.pipe_file("lake/marked/t=1/upload.parquet", b"")
    assert "upload.parquet' is empty" in cli.fails(f"fit s3://lake/marked --model n {STRICT}")


def test_the_store_lets_one_of_two_writers_win(cli, store, monkeypatch):
    cli(f"fit s3://lake/in --model s3://lake/race {STRICT}")
    monkeypatch.setattr(ModelFolder, "check_newest", lambda *_: None)  # as if both had looked at the same moment
    with pytest.raises(ConcurrentSaveError):
        ModelFolder.of("s3://lake/race").save(distenc.load("s3://lake/race")._fitted(), after=0)


@pytest.mark.parametrize(("package", "release"), [("botocore", "1.35.20"), ("s3fs", "2024.10.0")])
def test_a_client_that_drops_the_exclusive_create_is_refused(cli, store, monkeypatch, package, release):
    monkeypatch.setattr(f"{package}.__version__", release)
    assert "Install distenc[s3]" in cli.fails(f"fit s3://lake/in --model s3://lake/old {STRICT}")
    assert not ModelFolder.of("s3://lake/old").versions()


def test_a_job_that_dies_at_each_request(cli, store, monkeypatch):
    """It replaces an output of other file names."""
    call, budget = s3fs.S3FileSystem._call_s3, [float("inf")]

    async def mortal(self, method, *arguments, **options):
        if not method.startswith(("get", "head", "list")):
            budget[0] -= 1
        if budget[0] < 0:
            raise ConnectionAbortedError
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", mortal)
    for step in itertools.count():
        places = f"--model s3://lake/{step}/m --output s3://lake/{step}/out"
        cli(f"fit s3://lake/in/t=0 {places} {STRICT} --partition-by y")
        line, budget[0] = f"update s3://lake/in/t=1 {places} --batch-id 1 --overwrite", step
        try:
            cli(line)
            break
        except SystemExit:
            budget[0] = float("inf")
        store.invalidate_cache()
        whole = store.exists(f"lake/{step}/out/_SUCCESS") and values(store, f"lake/{step}/out")
        assert whole in ([[0.5, 0.5]] if distenc.load(f"s3://lake/{step}/m").batches_ else [False, [1], [0.5, 0.5]])
        cli(line)
        assert values(store, f"lake/{step}/out") == [0.5, 0.5]
        assert distenc.load(f"s3://lake/{step}/m").table("k")["count"].tolist() == [3]
    assert step > 10


def test_a_script_deletes_its_work_folders_as_it_ends(store):
    """By then Python has shut its pools of threads down, in one of which a new client would be set up."""
    script = (
        "from distenc.storage.work_folders import new; lost = new('s3://no-such-bucket/work'); "
        "kept = new('s3://lake/ending'); print(kept.path)"
    )
    command = [sys.executable, "-c", f"{script}; input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        folder = process.stdout.readline().strip()
        store.pipe({f"{folder}/{name}": b"rows" for name in ("a", "b", "c", "d[1]")})
        process.communicate("\n")
    assert not Place.of("s3://lake/ending").files()
