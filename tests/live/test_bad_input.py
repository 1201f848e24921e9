"""What `Live` refuses, and the nearest input that it takes."""

import datetime as dt
import math
import shutil
import traceback

import pandas as pd
import pytest
import redis

import distenc
from distenc.live import observing, state
from tests.support.live import contents, counter, counts
from tests.support.redis_server import redis_server

GOOD = {"user": "a", "t": 200, "known": 200, "y": 1, "w": 2}


@pytest.fixture
def served(live):
    frame = pd.DataFrame({"user": "a", "t": range(101), "known": range(101), "y": 1, "w": 1})
    settings = {"order_by": "t", "label_time": "known", "half_life": 50, "weight": "w", "outputs": ["mean", "count"]}
    live.publish(distenc.CatBoostEncoder(["user"], "y", **settings).fit(frame))
    return live


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"user": 7}, "'user' holds integers, but the encoder was fitted on text"),
        ({"user": ["a"]}, "holds a list"),
        ({"t": 200_000, "known": 200_000}, "far ahead"),
        ({"t": math.inf}, "too large"),
        ({"t": None}, "order column 't' holds a null"),
        ({"t": "200"}, "'t' holds text"),
        ({"t": dt.date(2025, 1, 1)}, "'t' holds dates"),
        ({"y": math.inf}, "infinite"),
        ({"y": 1e308}, "too large to add up"),
        ({"y": "yes"}, "'y' holds text, but the encoder was fitted on numbers"),
        ({"w": -1}, "weight column 'w'"),
        ({"known": 199}, "before the order column"),
        ({"known": None}, "null in a row that has a label"),
    ],
)
def test_a_bad_row_changes_nothing(served, url, fault, message):
    before = contents(url)
    with pytest.raises(distenc.DistencError, match=message):
        served.observe([GOOD, GOOD | fault], event_id=[1, 2], batch_id="monday")
    assert contents(url) == before
    assert served.observe([GOOD, GOOD], event_id=[1, 2], batch_id="monday") == [True, True]


def test_a_late_label_may_be_left_out_but_not_misspelt(served):
    assert not served.observe({"user": "a", "t": 200}, event_id=1, batch_id=1)
    with pytest.raises(KeyError, match="Did you mean 'Y'"):
        served.observe({"user": "a", "t": 200, "Y": 1}, event_id=1, batch_id=1)


def test_any_other_label_is_given_as_none(live):
    live.publish(counter())
    with pytest.raises(KeyError, match="no column 'y'"):
        live.observe({"user": "a", "t": 2, "label": 1}, event_id=1, batch_id=1)
    assert not live.observe({"user": "a", "t": 2, "y": None}, event_id=1, batch_id=1)


def test_a_row_must_not_fade_all_other_labels(served):
    with pytest.raises(ValueError, match="far ahead"):
        served.observe({"user": "b", "t": 601}, event_id=1, batch_id=1)
    assert served.observe(GOOD | {"t": 600, "known": 600}, event_id=1, batch_id=1)


def test_a_repeat_with_a_later_time_brings_no_label_forward(served):
    for event_id, row in enumerate([GOOD | {"user": "b", "known": 300}, GOOD | {"y": None}]):
        served.observe(row, event_id=event_id, batch_id=1)
        assert not served.observe(row | {"t": 400, "known": 400}, event_id=event_id, batch_id=1)
    assert [counts(served, "b", t=time) for time in (201, 300, 301)] == [[0], [0], [1]]


def test_a_long_gap_needs_max_gap(served, url):
    assert counts(served, "a", t=1100) == [101]
    with pytest.raises(ValueError, match=r"far ahead .* max_gap"):
        counts(served, "a", t=1101)
    assert counts(distenc.Live(url, max_gap=5000), "a", t=5100) == [101]
    strict = distenc.Live(url, max_gap=5)
    assert strict.observe([GOOD | {"t": 110}, GOOD | {"t": 105}], event_id=[1, 2], batch_id=1) == [True, True]
    with pytest.raises(ValueError, match="far ahead of 110"):
        strict.observe(GOOD | {"t": 116}, event_id=3, batch_id=1)
    with pytest.raises(ValueError, match="max_gap must be a number"):
        counts(distenc.Live(url, max_gap="3d"), "a")


@pytest.mark.parametrize(("zone", "ahead"), [(dt.timezone.utc, dt.timedelta(hours=1)), (None, dt.timedelta(days=2))])
def test_a_time_may_be_now_after_any_gap_but_not_in_the_future(live, zone, ahead):
    now = dt.datetime.now(zone)
    frame = pd.DataFrame({"user": "a", "t": [now - dt.timedelta(days=days) for days in range(200, 100, -1)], "y": 1})
    live.publish(distenc.CatBoostEncoder(["user"], "y", order_by="t", half_life="1d").fit(frame))
    assert live.observe({"user": "a", "t": now, "y": 1}, event_id=1, batch_id=1)
    with pytest.raises(ValueError, match="far ahead"):
        live.observe({"user": "a", "t": now + ahead, "y": 1}, event_id=2, batch_id=1)


def test_classes_are_those_of_the_fit(live):
    frame = pd.DataFrame({"k": "a", "y": ["no", "yes"]})
    live.publish(distenc.MeanEncoder(["k"], "y").fit(frame))
    with pytest.raises(ValueError, match="'maybe'"):
        live.observe({"k": "a", "y": "maybe"}, event_id=1, batch_id=1)
    live.observe([{"k": "a", "y": "yes"}] * 2, event_id=[1, 2], batch_id=1)
    assert live.score({"k": "a"}) == {"k_te": 0.75}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda live: live.score(pd.DataFrame([GOOD])), "a dict of one row's values or a list"),
        (lambda live: live.score([GOOD] * 10_001), "up to 10,000 rows"),
        (lambda live: live.observe(GOOD, event_id=None, batch_id=1), "event_id must be"),
        (lambda live: live.observe([GOOD] * 2, event_id="ab", batch_id=1), "2 rows, and 1 event ids"),
        (lambda live: live.observe(GOOD, event_id=1, batch_id=None), "batch_id must name"),
        (lambda live: live.publish("model"), "takes a fitted encoder"),
        (lambda live: live.publish(distenc.MeanEncoder(["k"], "y")), "not fitted"),
        (lambda live: live.forget({"user": [7]}), "holds integers"),
        (lambda live: live.forget({"t": [7]}), "No key has the column 't'"),
    ],
)
def test_bad_arguments(served, url, call, message):
    before = contents(url)
    with pytest.raises(distenc.DistencError, match=message):
        call(served)
    assert contents(url) == before


def test_the_shortest_and_the_longest_list(served):
    assert served.score([]) == served.observe([], event_id=[], batch_id=1) == []
    assert all(served.observe([GOOD] * 10_000, event_id=range(10_000), batch_id=1))
    assert counts(served, "a" * 10_000, t=201) == [10_101] * 10_000


@pytest.mark.parametrize(
    ("module", "limit", "message"), [(state, "MOST_OPEN_BATCHES", "batches are"), (observing, "MOST_WAITING", "arrive")]
)
def test_limits(served, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 2)
    for number in range(2):
        served.observe(GOOD | {"known": 300 + number}, event_id=number, batch_id=number)
    with pytest.raises(ValueError, match=message):
        served.observe(GOOD | {"known": 302}, event_id=2, batch_id=2)


def test_an_empty_store_is_an_error(live, url, tmp_path):
    for _ in range(2):
        with pytest.raises(FileNotFoundError, match="No model has been published"):
            live.score(GOOD)
        with pytest.raises(FileNotFoundError, match="No model has been published"):
            live.forget({"user": ["a"]})
        distenc.Live(url, name="another").publish(counter())


def test_a_server_that_is_emptied_or_down_is_an_error_without_the_password(redis_port, tmp_path):
    with redis_server(tmp_path, "--requirepass", "s3cr/et") as port:
        url = f"redis://:s3cr%2Fet@127.0.0.1:{port}/0"
        live, other = distenc.Live(url), distenc.Live(f"{url}?decode_responses=True")
        live.publish(counter(label_delay=1))
        assert counts(live, "a") == counts(other, "a") == [1]
        redis.Redis.from_url(url).delete("distenc:marks:default")  # as an eviction would
        with pytest.raises(OSError, match="has lost the model's waiting labels"):
            counts(live, "a")
        redis.Redis.from_url(url).flushall()
        with pytest.raises(FileNotFoundError, match="No model has been published"):
            counts(live, "a")
        live.publish(counter("aa", keys=["site", "user"]))
        assert counts(other, "a") == [2]
        shown = [repr(live), refusal(lambda: counts(distenc.Live(url.replace("et@", "ex@")), "a"), "cannot be used")]
    shown.append(refusal(lambda: counts(live, "a"), "cannot be used"))
    shown.append(refusal(lambda: distenc.Live(url.replace("%2F", "/")), "cannot be read"))
    shown.append(refusal(lambda: distenc.Live(f"{url}?colour=red"), "cannot be read"))
    shown.append(refusal(lambda: distenc.Live(url.replace("://", ":/")), "must be sqlite"))
    assert "s3cr" not in "".join(shown)


def refusal(call, message):
    """All that a log would show of an error."""
    with pytest.raises(distenc.DistencError, match=message) as raised:
        call()
    return "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "url", ["postgres://127.0.0.1/db", "localhost:6379", "sqlite://a.db", "sqlite:///a.db?mode=ro", ":memory:"]
)
def test_what_is_no_store(url):
    with pytest.raises(ValueError, match="must be sqlite:///RELATIVE/PATH"):
        distenc.Live(url)


def test_a_path_is_a_store_unless_it_is_another_file(tmp_path):
    live = distenc.Live(tmp_path / "new folder" / "10:30.db")
    live.publish(counter())
    assert counts(live, "a") == [1]
    shutil.rmtree(tmp_path / "new folder")
    with pytest.raises(FileNotFoundError, match="No model has been published"):
        counts(live, "a")
    distenc.Live(tmp_path / "new folder" / "10:30.db").publish(counter("aa"))
    assert counts(live, "a") == [2]
    (tmp_path / "notes.txt").write_text("my notes " * 100)
    with pytest.raises(OSError, match="not a database"):
        distenc.Live(tmp_path / "notes.txt").publish(counter())
    assert (tmp_path / "notes.txt").read_text() == "my notes " * 100
