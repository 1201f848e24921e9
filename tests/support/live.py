"""Small models for `distenc.Live`, and a look into its stores."""

import contextlib
import sqlite3

import pyarrow as pa
import redis

import distenc


def rows(users, times, labels):
    return pa.table({"user": users, "t": times, "y": labels})


def counter(users="ab", keys=("user",), **settings):
    """A model in which each user has the label 1 once. Its outputs are a user's sum over one more than the count."""
    settings = {"order_by": "t", "prior": 0, "outputs": ["mean", "count"]} | settings
    table = rows(list(users), range(len(users)), [1.0] * len(users)).append_column("site", [["s"] * len(users)])
    return distenc.CatBoostEncoder(list(keys), "y", **settings).fit(table)


def counts(live, users, t=10):
    return [row["user_count"] for row in live.score([{"user": user, "site": "s", "t": t} for user in users])]


def contents(url):
    """All that a store holds, by key."""
    if url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            return dict(database.execute("SELECT key, value FROM distenc"))
    with redis.Redis.from_url(url) as client:
        return client.hgetall("distenc:entries:default") | dict(client.zscan_iter("distenc:marks:default"))


def keys_with(url, part):
    return [key for key in contents(url) if part in key]
