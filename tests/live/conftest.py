import os

import pytest
import redis

import distenc
from tests.support.redis_server import PROGRAM, redis_server


@pytest.fixture(scope="session")
def redis_port(tmp_path_factory):
    if not PROGRAM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This needs redis-server")
    with redis_server(tmp_path_factory.mktemp("redis")) as port:
        yield port


@pytest.fixture(params=["sqlite", "redis"])
def url(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/it's ?live#.db"
    address = f"redis://127.0.0.1:{request.getfixturevalue('redis_port')}/0"
    with redis.Redis.from_url(address) as client:
        client.flushall()
    return address


@pytest.fixture
def live(url):
    return distenc.Live(url)
