"""A Spark or Dask cluster whose workers share no disk. All files are in an S3 store, where a request takes 20 ms more.

Run as a module, this is the driver. It takes one job on each line of its input, and prints when each step ended.
"""

import contextlib
import json
import select
import sys
import threading
import time
from typing import NamedTuple

import pyarrow.parquet as pq
import s3fs

import distenc
from distenc.storage import work_folders
from tests.support.object_store import ACCESS, SlowProxy, access_to, s3_server
from tests.support.processes import ROOT, Standalone, finish, free_port, kill, processes, wait_for

DELAY = 0.02
_MOST_SECONDS = 420


class Step(NamedTuple):
    seconds: float
    requests: list


class Cluster:
    """Two workers with a core each, and their driver."""

    def __init__(self, engine, start, folder, proxy):
        self._proxy, self._jobs = proxy, 0
        endpoint = f"http://127.0.0.1:{proxy.target_port}"
        keys = {"key": ACCESS["AWS_ACCESS_KEY_ID"], "secret": ACCESS["AWS_SECRET_ACCESS_KEY"]}
        #: The store, without the delay and the count.
        self.store = s3fs.S3FileSystem(**keys, endpoint_url=endpoint, use_listings_cache=False)
        self.store.mkdir("lake")

        def start_apart(*command, **options):
            """Start a process that has a temporary folder of its own, and cannot see those of the others."""
            private = folder / "private"
            private.mkdir(exist_ok=True)
            mounted = "unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"'
            variables = {"TMPDIR": str(private), "SPARK_LOCAL_DIRS": str(private), "PYTHONPATH": str(ROOT)}
            return start(*mounted, private, *command, **variables, **access_to(proxy.server_port), **options)

        address, self._workers = (_spark if engine == "spark" else _dask)(start_apart, folder)
        self._driver = start_apart(sys.executable, "-m", __name__, engine, address, piped=True)

    def stop_driver(self):
        """Let the driver end as a script does."""
        self._driver.stdin.close()
        finish(self._driver)

    def write(self, name, tables):
        for number, table in enumerate(tables):
            pq.write_table(table, f"lake/{name}/{number:04d}.parquet", filesystem=self.store)

    def run(self, source, keys, *, as_frame=False, kills=False):
        """The ordered job on some files. Gives the rows that it wrote, and its steps by their names."""
        self._jobs += 1
        name = f"job-{self._jobs}"
        parts_written = threading.Semaphore(2)

        def kill_at_third_part(method, path):
            if method == "PUT" and "/new/part-" in path and not parts_written.acquire(blocking=False):
                kill(self._workers[0])

        self._proxy.before = kill_at_third_part if kills else lambda method, path: None
        print(json.dumps([source, name, keys, as_frame]), file=self._driver.stdin, flush=True)
        has_answered, _, _ = select.select([self._driver.stdout], [], [], _MOST_SECONDS)
        line = has_answered and self._driver.stdout.readline()
        assert line, self._driver.log.read_text()[-5000:]
        assert not kills or self._workers[0].poll() is not None
        steps = {
            step: Step(stop - start, [request for request in self._proxy.requests if start <= request.time < stop])
            for step, (start, stop) in json.loads(line).items()
        }
        return pq.read_table(f"lake/{name}/out", filesystem=self.store), steps


@contextlib.contextmanager
def cluster_apart(engine, folder):
    with processes(folder) as start, SlowProxy(s3_server(start, volume_megabytes=256), DELAY) as proxy:
        yield Cluster(engine, start, folder, proxy)


def _spark(start, folder):
    standalone = Standalone(start, folder)
    standalone.add_worker()
    standalone.add_worker()
    return standalone.url, standalone.workers


def _dask(start, folder):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    on_loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    start(sys.executable, "-m", "distributed.cli.dask_scheduler", *on_loopback, "--port", str(port))
    wait_for(port)
    worker = sys.executable, "-m", "distributed.cli.dask_worker", address, *on_loopback, "--nthreads", "1", "--no-nanny"
    return address, [start(*worker), start(*worker)]


def _connected(engine, address):
    if engine == "dask":
        from distributed import Client

        client = Client(address)
        client.wait_for_workers(2)
        return client
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.executor.memory": "600m",
        "spark.locality.wait": "0",
        "spark.shuffle.io.maxRetries": "0",
        "spark.shuffle.readHostLocalDisk": "false",  # the workers have one address, but not one disk
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
    }
    return SparkSession.builder.master(address).config(map=settings).getOrCreate()


def _run_job(engine, source, name, keys, as_frame):
    """By the name of each step, when it began and ended."""
    times = {}

    @contextlib.contextmanager
    def step(title):
        start = time.time()
        yield
        times[title] = start, time.time()

    encoder = distenc.CatBoostEncoder(keys, "y", order_by="id")
    with step("List"):
        files = distenc.Files(f"s3://lake/{source}", engine=engine)
    with step("Fit"):
        encoded = encoder.fit_transform(files)
    with step("Write"):
        if as_frame:
            frame = encoded.to_spark().toPandas() if hasattr(engine, "sparkContext") else encoded.to_dask().compute()
            s3fs.S3FileSystem().pipe_file(f"lake/{name}/out/all.parquet", frame.to_parquet(index=False))
        else:
            encoded.write(f"s3://lake/{name}/out")
    with step("Save"):
        encoder.save(f"s3://lake/{name}/model")
    with step("Clean up"):
        del encoded
        work_folders.sweep()
    return times


if __name__ == "__main__":
    with distenc.set_options(work_dir="s3://lake/work"), _connected(*sys.argv[1:]) as connection:
        for job in sys.stdin:
            print(json.dumps(_run_job(connection, *json.loads(job))), flush=True)
