import os
import shutil
import sys
import warnings

import dask
import pytest
from distributed import Client, LocalCluster
from pyspark.sql import SparkSession

from tests.support.engines import Arrow, Dask, Files, Lists, Pandas, Polars, Spark
from tests.support.processes import free_port

LOCAL = {"pandas": Pandas, "polars": Polars, "arrow": Arrow}
DASK = ["dask-threads", "dask-processes"]
SPARK = ["spark-sql", "spark-arrow"]
#: `distenc.Files`, and the fixture that runs its tasks.
FILES = {"files": None, "files-dask": "client", "files-spark": "spark"}
#: Short queries never repay the full JIT, and the JVM's first heap sizes would have it collect all the time.
QUICK_JVM = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:+UseSerialGC -Xmn600m -XX:MetaspaceSize=512m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
#: These save the driver's time, and change no plan.
QUICK_DRIVER = {
    "spark.python.sql.dataFrameDebugging.enabled": "false",  # records call sites, at a cost for each column
    "spark.sql.codegen.cache.maxEntries": "5000",  # most tests generate the same classes
    "spark.sql.artifact.isolation.enabled": "false",  # looks for each of those by a request to the driver
    "spark.buffer.pageSize": "256k",  # every sort, aggregation and broadcast clears a page, by default of 32 MB
    "spark.sql.ui.explainMode": "simple",  # each stage of a query describes its plan anew
    "spark.sql.ui.retainedExecutions": "5",
    "spark.ui.retainedJobs": "5",
    "spark.ui.retainedStages": "5",
}


def pytest_addoption(parser):
    parser.addoption("--connect", action="store_true", help="run the Spark tests through Spark Connect")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each case that needs a Spark session or Dask's processes, whether by a fixture or by a parameter."""
    for item in items:
        parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
        needs = {*getattr(item, "fixturenames", ()), *(value for value in parameters if isinstance(value, str))}
        if needs & {"spark", "files-spark", *SPARK}:
            item.add_marker("spark")
            item.add_marker(pytest.mark.xdist_group("spark"))  # a plain run then starts and warms only one JVM
        if needs & {"spark", "files-spark", *SPARK, "client", "dask-processes", "files-dask"}:
            item.add_marker("costly")


@pytest.fixture(scope="session")
def java():
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Spark needs Java 17")


@pytest.fixture(scope="session")
def spark(request, java, tmp_path_factory):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.memory": "4g",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        **QUICK_DRIVER,
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.files.maxPartitionBytes": "4m",  # so that each file is a partition
        "spark.sql.session.timeZone": "America/New_York",  # has clock changes
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        if request.config.getoption("--connect"):
            from pyspark.sql.connect import client

            # Each test process needs a port of its own, and a local session can only dial the default one.
            port = free_port()
            patch.setattr(client.DefaultChannelBuilder, "default_port", staticmethod(lambda: port))
            settings |= {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
            warnings.filterwarnings("ignore", "Failed to set spark")  # the client repeats the server's settings
            builder = SparkSession.builder.remote("local[2]")
        else:
            builder = SparkSession.builder.master("local[2]")
        session = builder.config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def client():
    # The scheduler runs in this process, where its log of recent messages would keep finished tasks alive.
    with dask.config.set({"distributed.admin.low-level-log-length": 0}):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def _engine(request):
    if request.param in SPARK:
        plan = request.param.removeprefix("spark-")
        # Each plan runs with ANSI mode on in one kind of session, and off in the other.
        ansi = (plan == "sql") != request.config.getoption("--connect")
        engine = Spark(request.getfixturevalue("spark"), request.getfixturevalue("tmp_path"), plan, ansi)
    elif request.param in DASK:
        engine = Dask("threads" if request.param == "dask-threads" else request.getfixturevalue("client"))
    elif request.param in FILES:
        fixture = FILES[request.param]
        engine = Files(request.getfixturevalue("tmp_path"), fixture and request.getfixturevalue(fixture))
    elif request.param == "lists":
        engine = Lists()
    else:
        engine = LOCAL[request.param]()
    with engine.active():
        yield engine


def _engines(name, params):
    return pytest.fixture(_engine, name=name, params=params)


engine = _engines("engine", [*LOCAL, "lists", "files", *DASK, *SPARK])
#: For behaviour in which neither the scheduler nor the plan has a part.
library = _engines("library", [*LOCAL, "dask-threads", "spark-sql"])
row_ordered_engine = _engines("row_ordered_engine", [*LOCAL, "files", *DASK])
distributed_engine = _engines("distributed_engine", ["dask-threads", *SPARK])
dask_engine = _engines("dask_engine", DASK)
spark_engine = _engines("spark_engine", SPARK)
files_engine = _engines("files_engine", list(FILES))
