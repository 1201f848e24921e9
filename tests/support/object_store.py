"""An S3 server, SeaweedFS, on loopback, and a proxy that delays and counts its requests."""

import contextlib
import http.client
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.processes import free_port, wait_for

ACCESS = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "tests", "AWS_EC2_METADATA_DISABLED": "true"}


def s3_server(start, volume_megabytes=8):
    """Start the server, and return its port."""
    assert shutil.which("weed"), "This needs SeaweedFS: micromamba create -p DIR -c conda-forge seaweedfs"
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = {name: free_port() for name in names}
    flags = ["-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port.iceberg=0", "-master.telemetry=false"]
    flags += ["-volume.max=50", f"-master.volumeSizeLimitMB={volume_megabytes}"]
    start("weed", "server", *flags, *(f"-{name}={port}" for name, port in ports.items()), **ACCESS)
    wait_for(ports["s3.port"])
    return ports["s3.port"]


def access_to(port):
    """The environment variables that lead s3fs to a port."""
    return ACCESS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}


class Request(NamedTuple):
    time: float
    method: str
    path: str
    #: The bytes that were sent and received.
    size: int


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        began = time.time()
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.before(self.command, self.path)
        time.sleep(self.server.delay)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.target_port)) as store:
            store.request(self.command, self.path, sent, dict(self.headers))
            response = store.getresponse()
            received = response.read()
        self.server.requests.append(Request(began, self.command, self.path, len(sent) + len(received)))
        self.send_response_only(response.status)
        headers = {name: value for name, value in response.getheaders() if name != "Transfer-Encoding"}
        for name, value in ({"Content-Length": len(received)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(received)

    def handle(self):
        with contextlib.suppress(ConnectionError):  # the client was killed
            super().handle()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


class SlowProxy(ThreadingHTTPServer):
    """Passes each request on to a port of this machine after a delay, and keeps a list of all `requests`."""

    request_queue_size = 256

    def __init__(self, target_port, delay):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.target_port, self.delay, self.requests = target_port, delay, []
        #: Is called with the method and the path of each request.
        self.before = lambda method, path: None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)
