"""What `jobs/` and `docker/` hold, run as their users would."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import types
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import distenc
from benchmarks.tables import departures
from distenc.cli import main
from tests.support import oracle, samples
from tests.support.commands import STRICT, day, read, write
from tests.support.engines import Pandas
from tests.support.live import counter, counts
from tests.support.oracle import assert_close
from tests.support.processes import ROOT, SPARK_BIN, Standalone, copy_of_source, finish, free_port, processes, wait_for
from tests.support.redis_server import redis_server

JOBS = ROOT / "jobs"
PATH = os.pathsep.join([str(SPARK_BIN), str(Path(sys.executable).parent), os.environ["PATH"]])


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights")
    runpy.run_path(JOBS / "flights.py")["write_flights"](folder)
    return pd.concat([pd.read_parquet(folder / name) for name in ("train", "test")], ignore_index=True)


def nightly(half_life="7d", **given):
    """The settings in daily.toml."""
    keys = ["tailnum", "dest", ("carrier", "origin")]
    return distenc.CatBoostEncoder(
        keys,
        "arr_delay",
        order_by="time_hour",
        prior=distenc.Visible(0),
        smoothing=20,
        half_life=half_life,
        refresh="1d",
        **given,
    )


@pytest.mark.costly
def test_a_year_of_daily_batches_equals_one_backfill(flights):
    encoder, days = nightly(), flights.groupby(flights["time_hour"].dt.date)
    daily = pd.concat(encoder.partial_fit_transform(rows, date) for date, rows in days)
    assert len(encoder.batches_) == 366  # the last evening is in the next year, in UTC
    assert_close(daily[encoder.output_columns], nightly().fit_transform(flights)[encoder.output_columns])


@pytest.mark.costly
def test_a_year_of_daily_updates_with_late_and_fading_labels_equals_one_backfill(flights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ["--config", JOBS / "daily.toml", "--label-delay", "36h", "--half-life", "30d"]
    dates = flights["time_hour"].dt.strftime("%F").clip(lower="2013-01-03")  # by when some labels are known
    for number, (date, rows) in enumerate(flights.groupby(dates)):
        write(f"{date}.parquet", rows.reset_index(drop=True))
        command = ["update", "--batch-id", date, "--max-unseen", "1"] if number else ["fit"]
        main([*command, f"{date}.parquet", "--output", f"train/day={date}", *flags])
    assert len(distenc.load("model").batches_) == 363
    encoder = nightly(label_delay="36h", half_life="30d")
    backfill = encoder.fit_transform(flights).sort_values("id")[encoder.output_columns]
    assert_close(read("train", "id").to_pandas()[encoder.output_columns], backfill)


@pytest.mark.costly
def test_sixty_nights_serve_the_values_that_were_trained_on(tmp_path, monkeypatch):
    """No flight leaves on one day, during which those of the evening before land. The night ends at 10:00 UTC."""
    monkeypatch.chdir(tmp_path)
    flights = departures().query("month <= 3")
    flights = flights.assign(night=(flights["departs"] - pd.Timedelta("10h")).dt.strftime("%F"))
    flights = flights[flights["night"].between("2013-01-01", "2013-03-03") & (flights["night"] != "2013-01-20")]
    settings = (
        "--columns tailnum,dest,carrier+origin --target arr_delay --order-by departs --label-time lands "
        "--half-life 7d,6h --refresh 1d --refresh-offset 10h --prior visible(0) --smoothing 20 --unseen null "
        "--outputs mean,share,variance --model model"
    )
    write("all.parquet", flights.reset_index(drop=True))
    write("history.parquet", flights[flights["night"] < "2013-01-03"].reset_index(drop=True))
    main(["fit", "all.parquet", *settings.split()[:-1], "backfill", "--output", "trained"])
    main(["fit", "history.parquet", *settings.split()])
    nights = pd.date_range("2013-01-03", periods=60)
    for night in nights:
        name, end = f"{night:%F}", f"{night + pd.Timedelta('24h'):%F}T10:00Z"
        write(f"{name}.parquet", pa.Table.from_pandas(flights, preserve_index=False).filter(pc.field("night") == name))
        main(f"transform {name}.parquet --model model --output served/{name}".split())
        main(f"update {name}.parquet --model model --batch-id {name} --until {end} --output updated/{name}".split())

    outputs = distenc.load("model").output_columns
    trained, served, updated = (read(name, "id").to_pandas() for name in ("trained", "served", "updated"))
    assert (len(outputs), served["night"].nunique()) == (15, 59)
    assert len(served) > 50_000
    assert_close(served[outputs], trained[trained["night"] >= "2013-01-03"][outputs])
    assert_close(served[outputs], updated[outputs])


@pytest.mark.cluster
def test_the_daily_schedule_catches_up(flights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = flights[flights["time_hour"] < "2013-02-04 00:00Z"]
    is_history = rows["time_hour"] < "2013-02-01 00:00Z"
    write("history/part.parquet", rows[is_history])
    for date, own in rows[~is_history].groupby(rows["time_hour"].dt.date):
        write(f"events/day={date}/part.parquet", own.reset_index(drop=True))
    main(["fit", "history", "--config", JOBS / "daily.toml", "--output", "train/day=history"])
    for complete, held in (("13", 1), ("2", 3)):
        for number in complete:
            Path(f"events/day=2013-02-0{number}/_SUCCESS").touch()
        subprocess.run([JOBS / "daily.sh"], env=os.environ | {"PATH": PATH}, check=True)
        assert len(distenc.load("model").batches_) == held
    outputs = nightly().output_columns
    assert_close(read("train", "id").to_pandas()[outputs], nightly().fit_transform(rows)[outputs])
    assert json.loads(Path("reports/2013-02-01.json").read_text())["status"] == "done"


def test_the_databricks_notebook_may_be_retried(spark, tmp_path, monkeypatch):
    """Only its widgets are a stand-in."""
    monkeypatch.chdir(tmp_path)
    write("first.parquet", day(0))
    main(f"fit first.parquet --model model {STRICT}".split())
    Path("job.toml").write_text("keep_versions = 2")
    days = "SELECT 'a' AS k, 0 AS y, id + 1 AS t, date_add(DATE '2025-03-01', int(id)) AS day FROM range(2)"
    spark.sql(days).write.saveAsTable("daily_events")
    widgets = {"table": "daily_events", "day": "2025-03-01", "folder": str(tmp_path), "version": ""}
    runtime = types.SimpleNamespace(dbutils=types.SimpleNamespace(widgets=widgets))
    monkeypatch.setitem(sys.modules, "databricks.sdk.runtime", runtime)
    for _ in range(2):
        runpy.run_path(JOBS / "databricks_daily.py")
    assert read("train/2025-03-01")["k_te"].to_pylist() == [0.5]
    assert distenc.load("model").table("k")["count"].tolist() == [2]


@pytest.fixture
def lake(tmp_path):
    """A lake with the model of day 0, and the events of the next two."""
    encoder = distenc.CatBoostEncoder(["k"], "y", order_by="t", prior=1, min_count=1)
    distenc.ModelStore(tmp_path / "model").fit(encoder, pa.table(day(0)))
    for number in (1, 2):
        write(tmp_path / f"events/day=2025-03-0{number}/part.parquet", day(number))
    return tmp_path


def assert_has_both_days_once(lake):
    assert read(lake / "train")["k_te"].to_pylist() == [1 / 2] * 2 + [1 / 4] * 4
    assert distenc.load(lake / "model").batches_ == ["2025-03-01", "2025-03-02"]


def test_the_nightly_script_for_spark(spark, lake, capsys):
    main_of_script = runpy.run_path(JOBS / "nightly_spark.py")["main"]
    for number in (1, 1, 2):
        main_of_script(str(lake), f"2025-03-0{number}")
    assert "2025-03-01: skipped, version 2" in capsys.readouterr().out
    assert_has_both_days_once(lake)
    with pytest.raises(ValueError, match="have not landed yet"):
        main_of_script(str(lake), "2025-03-03")


@pytest.mark.cluster
def test_the_nightly_dag_in_airflow(lake, tmp_path_factory):
    """Airflow gets an environment of its own, which sees this one's packages behind its own."""
    home = tmp_path_factory.mktemp("airflow")
    (home / "dags").mkdir()
    shutil.copy(JOBS / "nightly_dag.py", home / "dags")
    settings = {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "false", "AIRFLOW_VAR_LAKE": str(lake)}
    with processes(home) as start:
        finish(start(sys.executable, "-m", "venv", "env"))
        finish(start("env/bin/pip", "install", "--quiet", "--no-compile", "apache-airflow>=3"))
        (packages,) = home.glob("env/lib/*/site-packages")
        (packages / "tested.pth").write_text(f"{ROOT}\n{Path(pa.__file__).parents[1]}\n")
        finish(start("env/bin/airflow", "db", "migrate", **settings))
        for run_day in ("2025-03-02", "2025-03-02", "2025-03-03"):
            finish(start("env/bin/airflow", "dags", "test", "nightly_encoding", f"{run_day}T02:30", **settings))
    assert_has_both_days_once(lake)
    shutil.rmtree(home)


@pytest.mark.cluster
def test_the_dask_notebook():
    notebook = nbclient.execute(nbformat.read(JOBS / "dask_map_partitions.ipynb", 4), cwd=JOBS)
    assert "whole Dask frame" in str(notebook.cells[-2].outputs)
    assert (
        sum("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])) == 2
    )


@pytest.mark.cluster
def test_spark_submit_to_workers_without_distenc(java, tmp_path):
    """The commands are those of docs/jobs.md. An executor's Python is bare, or comes from the archive."""
    source, train = copy_of_source(tmp_path / "source"), samples.table(0)
    shutil.make_archive(tmp_path / "distenc", "zip", source, "distenc")
    for part in range(3):
        write(tmp_path / f"rows/{part}.parquet", train[part * 30 : part * 30 + 30])
    encoder = distenc.CatBoostEncoder(["city", "user"], "y", order_by="t")

    with processes(tmp_path) as start:
        cluster = Standalone(start, tmp_path)
        cluster.add_worker()
        cluster.add_worker()
        finish(start(sys.executable, "-m", "venv", "--without-pip", "bare"))
        finish(start(sys.executable, "-m", "venv", "packed"))
        finish(start("packed/bin/pip", "install", "--no-compile", source, "venv-pack"))
        finish(start("packed/bin/venv-pack", "--prefix", "packed", "--output", "env.tar.gz", "--compress-level", "1"))
        shutil.rmtree(tmp_path / "packed")

        def submit(name, python, *shipped):
            settings = ["ui.enabled=false", "driver.host=127.0.0.1", "executor.memory=600m", "sql.shuffle.partitions=2"]
            conf = [f"--conf=spark.{setting}" for setting in settings]
            job = f"fit rows --model {name}-model --columns city,user --target y --order-by t --output {name}".split()
            command = SPARK_BIN / "spark-submit", "--master", cluster.url, *conf, *shipped, JOBS / "spark_job.py", *job
            printed = finish(start(*command, PYSPARK_DRIVER_PYTHON=sys.executable, PYSPARK_PYTHON=python))
            encoded = read(tmp_path / name, "row").to_pandas()
            assert_close(Pandas().values(encoder, encoded), oracle.training_values(encoder, train))
            return "takes the SQL plan" in printed

        assert submit("sql", str(tmp_path / "bare/bin/python"), "--py-files", "distenc.zip")
        assert not submit("arrow", "./env/bin/python", "--archives", "env.tar.gz#env")
    (tmp_path / "env.tar.gz").unlink()


@pytest.mark.cluster
@pytest.mark.parametrize(("engine", "head", "port"), [("spark", "master", 7077), ("dask", "scheduler", 8786)])
def test_the_compose_files_commands(java, flights, tmp_path, engine, head, port):
    """As plain processes, with this machine's names for hosts, ports and folders."""
    assert shutil.which("docker-compose"), "This test needs it: micromamba create -p DIR -c conda-forge docker-compose"
    config = subprocess.check_output(["docker-compose", "-f", ROOT / "docker/compose.yaml", "config", "--format=json"])
    services = {name: json.loads(config)["services"][f"{engine}-{name}"] for name in (head, "worker", "job")}
    assert [published["host_ip"] for own in services.values() for published in own.get("ports", [])] == ["127.0.0.1"]
    dockerfile = Path(services["job"]["build"]["context"], services["job"]["build"]["dockerfile"]).read_text()
    assert re.findall(r"^USER (\w+)", dockerfile, re.MULTILINE)[-1] != "root"
    here = {f"{engine}-{head}": "127.0.0.1", "/opt/distenc": ROOT, "/data": tmp_path}
    here |= {str(number): free_port() for number in (port, 8080, 8787)}

    with processes(tmp_path) as start:

        def run(service):
            command = (re.sub("|".join(here), lambda found: str(here[found[0]]), word) for word in service["command"])
            return start(*command, PATH=PATH, **service.get("environment", {}))

        run(services[head])
        wait_for(here[str(port)])
        for _ in range(services["worker"]["deploy"]["replicas"]):
            run(services["worker"])
        finish(run(services["job"]))

    encoded, encoder = read(tmp_path / "flights/encoded", "id").to_pandas(), distenc.load(tmp_path / "flights/model")
    expected = encoder.fit_transform(flights[np.isin(flights["id"], encoded["id"])])
    assert len(encoded) == 281_373
    assert_close(encoded[encoder.output_columns], expected[encoder.output_columns])


@pytest.mark.cluster
def test_the_compose_files_redis(tmp_path):
    config = subprocess.check_output(["docker-compose", "-f", ROOT / "docker/compose.yaml", "config", "--format=json"])
    service = json.loads(config)["services"]["redis"]
    assert [published["host_ip"] for published in service["ports"]] == ["127.0.0.1"]
    with redis_server(tmp_path, *service["command"][1:]) as port:
        distenc.Live(f"redis://127.0.0.1:{port}/0").publish(counter())
    with redis_server(tmp_path, *service["command"][1:]) as port:  # after a kill
        assert counts(distenc.Live(f"redis://127.0.0.1:{port}/0"), "a") == [1]
