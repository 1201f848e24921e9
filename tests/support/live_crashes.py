"""Processes that use a store at once, or are killed at it. Run it as a script, which may fork safely."""

import copy
import gc
import itertools
import os
import signal
import sys
import time

import distenc
from distenc.live import on_redis, on_sqlite, stores
from tests.support.live import counter, counts, rows

PROCESSES, EVENTS = 8, 120
KEYS = ["user", "site", ("site", "user")]


def forked(job, *arguments):
    if process := os.fork():
        return process
    status = 1
    try:
        job(*arguments)
        status = 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(status)


def status_of(process):
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


def die_in_change(number):
    """Have this process killed at one of its changes: on SQLite before its commit, and on Redis just after it."""
    numbers = itertools.count()

    def fatally(method, is_change):
        def call(*arguments):
            result = method(*arguments)
            if is_change(*arguments) and next(numbers) == number:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return call

    on_redis.RedisStore.change = fatally(on_redis.RedisStore.change, lambda *_: True)
    on_sqlite.SqliteStore._for_all = fatally(on_sqlite.SqliteStore._for_all, lambda *given: given[2] is on_sqlite._PUT)


def event(number):
    return {"user": "abc"[number % 3], "site": "s", "t": 3 + number, "y": number % 5}


def observe_share(live, process, fatal_change=None):
    """Its own events, and as repeats those of the next process. Every other process gives lists."""
    if fatal_change is not None:
        die_in_change(fatal_change)
    numbers = range(process * EVENTS, min(process + 2, PROCESSES) * EVENTS)
    for some in stores.in_batches(numbers, 1 if process % 2 else 20):
        live.observe(list(map(event, some)), event_id=some, batch_id="today")


def observers(url):
    """Eight processes observe while models are published, and the last is killed. No key ever lags behind another."""
    live = distenc.Live(url, max_gap=10_000)
    encoder = counter("abc", KEYS)
    live.publish(encoder)
    running = [forked(observe_share, live, number, 30 if number == 7 else None) for number in range(PROCESSES)]
    for _ in range(10):
        live.publish(encoder)
        scored = live.score([{"user": user, "site": "s"} for user in "abc"])
        assert [sum(row[name] for row in scored) for name in ("user_count", "site__user_count")] == [
            scored[0]["site_count"]
        ] * 2
        time.sleep(0.02)
    assert list(map(status_of, running)) == [0] * 7 + [-signal.SIGKILL]
    for user in "abc":
        labels = [1, *(row["y"] for row in map(event, range(PROCESSES * EVENTS)) if row["user"] == user)]
        scored = live.score({"user": user, "site": "s"})
        assert (scored["user_count"], scored["user_te"]) == (len(labels), sum(labels) / (len(labels) + 1))


def publishers(url):
    """A publish is killed at each of its changes in turn. Readers see one version, and the next publish is whole."""
    stores.in_batches.__defaults__ = (2,)
    old, other = (counter(users, label_delay=2) for users in ("abcdddd", "xaaa"))
    new = copy.deepcopy(old).partial_fit(rows(["a", "e", "e"], [7, 8, 9], [1.0] * 3), "monday")
    new = new.forget({"user": ["b"]})
    versions = [[2, 1, 1, 4, 0, 0], [2, 0, 1, 4, 2, 0]]
    seen = []
    for number in itertools.count():
        live = distenc.Live(url, name=str(number))
        live.publish(old)
        live.observe({"user": "a", "t": 7, "y": 1}, event_id=1, batch_id="monday")

        def publish(live=live, number=number):
            die_in_change(number)
            live.publish(new)

        status = status_of(forked(publish))
        seen.append(versions.index(counts(live, "abcdex", t=20)))
        if status == 0:
            break
        assert status == -signal.SIGKILL
        next_model, expected = (new, versions[1]) if number % 2 else (other, [4 - seen[-1], 0, 0, 0, 0, 1])
        live.publish(next_model)
        assert counts(live, "abcdex", t=20) == expected
    assert seen == sorted(seen)
    assert min(seen.count(0), seen.count(1)) >= 3


def orphan(url):
    """A forked process goes on observing after its parent, which had used the store, has let go of that."""
    live = distenc.Live(url, name="orphan")
    live.publish(counter("abc", KEYS))
    child_has_begun, parent_is_done = os.pipe(), os.pipe()

    def observe(live):
        live.observe(event(0), event_id=0, batch_id="today")
        os.write(child_has_begun[1], b".")
        os.read(parent_is_done[0], 1)
        live.observe(event(3), event_id=3, batch_id="today")

    child = forked(observe, live)
    os.read(child_has_begun[0], 1)
    del live
    gc.collect()
    os.write(parent_is_done[1], b".")
    assert status_of(child) == 0
    assert counts(distenc.Live(url, name="orphan"), "a") == [3]


if __name__ == "__main__":
    for scene in (orphan, observers, publishers):
        scene(sys.argv[1])
