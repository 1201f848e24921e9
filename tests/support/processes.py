"""Servers and clusters as real processes, on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pyspark

ROOT = Path(__file__).parents[2]
SPARK_BIN = Path(pyspark.__file__).parent / "bin"


@contextlib.contextmanager
def processes(folder):
    """Gives a function that starts a process. All are killed at the end."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_")}
    environment |= {
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "PYSPARK_PYTHON": sys.executable,
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    environment.pop("PYTHONPATH", None)
    started = []

    def start(*command, piped=False, **variables):
        """With `piped`, its input and output are pipes of text, and only its errors go to its log."""
        with open(folder / f"{len(started)}.log", "w") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} if piped else {"stdout": log}
            process = psutil.Popen(command, cwd=folder, env=environment | variables, text=True, stderr=log, **streams)
        process.log = Path(log.name)
        started.append(process)
        return started[-1]

    try:
        yield start
    finally:
        for process in started:
            kill(process)


def kill(process):
    if process.poll() is None:
        for member in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def finish(process):
    """Returns what it printed."""
    assert process.wait(420) == 0, process.log.read_text()[-5000:]
    return process.log.read_text()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(port):
    for _ in range(600):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise TimeoutError(f"Nothing listens on port {port}")


def connect_server(start, *settings):
    """Start a Spark Connect server, and return its address."""
    port = free_port()
    settings += "ui.enabled=false", "connect.grpc.binding.address=127.0.0.1", f"connect.grpc.binding.port={port}"
    server = "--master=local[1]", "--class=org.apache.spark.sql.connect.service.SparkConnectServer"
    start(SPARK_BIN / "spark-submit", *server, *(f"--conf=spark.{setting}" for setting in settings))
    wait_for(port)
    return f"sc://127.0.0.1:{port}"


def copy_of_source(folder):
    """What pip needs to install distenc. It would leave its build files in the checkout."""
    folder.mkdir()
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "distenc", folder / "distenc", ignore=shutil.ignore_patterns("__pycache__"))
    return folder


class Standalone:
    """A Spark master, and any workers that are added."""

    def __init__(self, start, folder):
        self.start, self.port, self.workers = start, str(free_port()), []
        self.url = f"spark://127.0.0.1:{self.port}"
        (folder / "daemon.conf").write_text("spark.master.rest.enabled false")
        self._daemon("master.Master", "--port", self.port)

    def add_worker(self, *launcher):
        own = "--cores", "1", "--memory", "1g", "--work-dir", f"worker-{len(self.workers)}"
        self.workers.append(self._daemon("worker.Worker", *own, self.url, launcher=launcher))

    def _daemon(self, name, *arguments, launcher=()):
        shared = "--host", "127.0.0.1", "--webui-port", "0", "--properties-file", "daemon.conf"
        return self.start(*launcher, SPARK_BIN / "spark-class", f"org.apache.spark.deploy.{name}", *shared, *arguments)
