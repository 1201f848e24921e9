"""What a publish writes, and what becomes of observed rows."""

import pickle
import shutil

import pyarrow as pa
import pytest

import distenc
from distenc import internal
from distenc.cli import main
from distenc.live import bulk
from distenc.live.claims import Claim
from distenc.stats import statistics
from tests.support import feature_sets, samples
from tests.support.commands import before_first_call, tree
from tests.support.live import contents, counter, counts, keys_with, rows
from tests.support.oracle import assert_close
from tests.support.processes import ROOT
from tests.support.warned import warned


def observe(live, user, t, batch_id, y=1):
    return live.observe({"user": user, "site": "s", "t": t, "y": y}, event_id=f"{user}-{t}", batch_id=batch_id)


def test_a_later_version_writes_only_what_changed(live, url):
    encoder = counter("abcd")
    assert live.publish(encoder) == (4, 4, 0)
    assert live.publish(encoder) == (4, 0, 0)
    before = contents(url)
    assert live.publish(encoder.partial_fit(rows(["a", "e"], [5, 6], [1.0, 0.0]), batch_id=1)) == (5, 2, 0)
    assert len([key for key, _ in contents(url).items() - before.items() if key.startswith(b"published")]) == 2
    assert counts(live, "abez") == [2, 1, 1, 0]
    assert live.publish(counter("bz")) == (2, 1, 4)
    assert counts(live, "abez") == [0, 1, 0, 1]
    assert len(keys_with(url, b"published")) == 2


def test_a_batch_leaves_with_its_event_ids_when_it_is_published(live, url):
    encoder = counter()
    live.publish(encoder)
    assert [observe(live, "a", 3, "monday"), observe(live, "a", 3, "monday"), observe(live, "b", 5, "tuesday")] == [
        True,
        False,
        True,
    ]
    live.publish(encoder.partial_fit(rows(["a"], [3], [1.0]), batch_id="monday"))
    assert len(keys_with(url, b"event/")) == 1
    assert not observe(live, "a", 4, "monday")
    assert counts(live, "ab") == [2, 2]
    live.publish(encoder.partial_fit(rows(["b"], [5], [1.0]), batch_id="tuesday"))
    assert not keys_with(url, b"event/") + keys_with(url, b"observed/")
    assert counts(live, "ab") == [2, 2]


def test_a_new_fit_takes_the_place_of_the_batches_before_its_end(live):
    live.publish(counter("ab"))
    observe(live, "a", 2, "monday")
    observe(live, "b", 5, "tuesday")
    refitted = counter("aba", smoothing=3.0)
    with warned("'monday'.* no longer count"):
        live.publish(refitted)
    live.publish(refitted)
    assert not observe(live, "a", 2, "monday")
    assert counts(live, "ab") == [2, 2]
    assert observe(live, "a", 3, "monday")


@pytest.mark.parametrize("order_by", ["t", distenc.Shuffled("t")], ids=["times", "shuffled"])
def test_a_published_batch_stays_so_after_a_new_fit(live, order_by):
    live.publish(counter("ab", order_by=order_by).partial_fit(rows(["a"], [2], [1.0]), batch_id="monday"))
    live.publish(counter("aba", order_by=order_by))
    assert not observe(live, "a", 2, "monday")
    assert observe(live, "a", 3, "tuesday")


@pytest.mark.parametrize(
    ("encoder", "reason"),
    [(lambda: counter("abb"), "is a new fit"), (lambda: counter("ab", half_life=1e9), "adds up other sums")],
)
def test_rows_that_stop_counting_are_told_and_can_be_observed_again(live, encoder, reason):
    live.publish(counter("ab"))
    observe(live, "b", 2, "monday")
    observe(live, "a", 3, "monday")
    with warned(f"'monday'.* no longer count, since the model {reason}"):
        live.publish(encoder())
    assert counts(live, "a") == [1]
    assert observe(live, "a", 3, "monday")
    assert counts(live, "a") == [2]


def test_a_batch_that_the_model_seems_to_hold_under_another_id_is_told(live):
    encoder = counter()
    live.publish(encoder)
    observe(live, "a", 3, "2025-03-01")
    with warned("'2025-03-01'.* its batches are: 20250301"):
        live.publish(encoder.partial_fit(rows(["a"], [3], [1.0]), batch_id="20250301"))


def test_a_refreshed_model_is_served_as_published(live):
    train, new, features = samples.timed_table(0, 40), samples.table(1, 60)[35:], feature_sets.SETS["refreshed"]()
    live.publish(features.fit(train))
    scored = [list(row.values()) for row in live.score(new.to_pylist())]
    assert_close(scored, feature_sets.scoring_values(features, train, new).T)
    with pytest.raises(ValueError, match="has a refresh"):
        live.observe(train.to_pylist()[0], event_id=1, batch_id=1)


def test_models_share_a_store_by_name(url):
    names = ["default", "a*", "a", "'; DROP TABLE distenc; --"]
    for number, name in enumerate(names):
        distenc.Live(url, name=name).publish(counter("a" * (number + 1) + "b"))
    observe(distenc.Live(url, name="a"), "a", 9, "monday")
    distenc.Live(url, name="a*").forget({"user": ["a"]})
    assert [counts(distenc.Live(url, name=name), "a") for name in names] == [[1], [0], [4], [4]]


def test_a_reader_follows_a_publish_of_other_keys(live, url):
    live.publish(counter())
    reader = pickle.loads(pickle.dumps(live))
    assert list(reader.score({"user": "a"})) == ["user_te", "user_count"]
    live.publish(counter(keys=["site"]))
    assert reader.score({"site": "s"}) == {"site_te": 2 / 3, "site_count": 2}


def test_the_later_of_two_publishes_wins(live, url, monkeypatch):
    live.publish(counter("ab"))
    before_first_call(monkeypatch, Claim, "write", lambda: distenc.Live(url).publish(counter("ccd")))
    with pytest.raises(distenc.DistencError, match="Another publish"):
        live.publish(counter("aae"))
    assert counts(live, "abcde") == [0, 0, 2, 1, 0]


def test_forgetting(live, url, tmp_path):
    users = [f"secret-{number}" for number in range(300)]
    encoder = counter([*users, "kept"] * 2, keys=["user", ("site", "user"), "site"], label_delay=200)
    live.publish(encoder)
    for user in ["secret-new", "secret-7", "kept"]:
        observe(live, user, 700, "monday")
    before = live.score({"user": "kept", "site": "s", "t": 2000})
    live.forget({"user": [*users, "secret-new"]})
    assert counts(live, ["secret-7", "secret-299", "secret-new", "kept"], t=2000) == [0, 0, 0, 3]
    assert live.score({"user": "kept", "site": "s", "t": 2000}) == before
    assert not keys_with(url, b"secret")
    assert not any(b"secret" in content for content in tree(tmp_path).values())
    assert live.publish(encoder).deleted == 0
    assert counts(live, ["secret-7"], t=2000) == [2]


def test_a_table_is_sorted_in_even_ranges_also_if_its_ids_rise(live, monkeypatch):
    monkeypatch.setattr(statistics, "ROWS_PER_PART", 500)
    ids = range(10_000, 15_000)
    encoder = distenc.MeanEncoder(["id"], "y").fit(pa.table({"id": ids, "y": ids}))
    batches = [keys for keys, _ in bulk.sorted_entries(b"", internal.model_of(encoder).tables[0])]
    assert max(map(len, batches)) < 600
    assert [key for keys in batches for key in keys] == [b"5:%d" % number for number in ids]
    live.publish(encoder)
    assert [row["id_te"] for row in live.score([{"id": number} for number in ids])] == list(ids)


def test_the_command_publishes_a_large_key(url, tmp_path, capsys, monkeypatch):
    counter("abc").save(tmp_path / "model")
    counter("abcc").save(tmp_path / "model")
    with distenc.set_options(broadcast_rows=1):
        main(["publish", tmp_path / "model", url, "--name", "clicks", "--model-version", "1"])
    monkeypatch.setenv("DISTENC_LIVE_URL", url)
    main(["publish", tmp_path / "model", "--name", "clicks"])
    assert capsys.readouterr().out.splitlines() == [
        "Published version 1 as 'clicks'. Categories: 3. Written: 3. Deleted: 0.",
        "Published version 2 as 'clicks'. Categories: 3. Written: 1. Deleted: 0.",
    ]
    assert counts(distenc.Live(url, name="clicks"), "abc") == [1, 1, 2]


def fill_sample(live):
    """What `tests/storage/samples/live-1.db` was made by: published, waiting and observed labels that fade."""
    encoder = counter("abab", keys=["user", ("site", "user")], label_delay=2, half_life=4)
    live.publish(encoder)
    observe(live, "a", 5, "monday", y=3)
    observe(live, "c", 8, "tuesday", y=7)
    return encoder


def test_a_store_that_a_release_wrote_goes_on(tmp_path):
    stored = distenc.Live(shutil.copy(ROOT / "tests/storage/samples/live-1.db", tmp_path))
    fresh = distenc.Live(tmp_path / "fresh.db")
    encoder = fill_sample(fresh)
    asked = [{"user": user, "site": "s", "t": time} for user in "abc" for time in (9, 11)]
    assert_close(
        [list(row.values()) for row in stored.score(asked)], [list(row.values()) for row in fresh.score(asked)]
    )
    assert counts(stored, "abc", t=11) == [3, 2, 1]
    assert not observe(stored, "c", 8, "tuesday", y=7)
    assert stored.publish(encoder).written == 0
    assert counts(stored, "abc", t=11) == [3, 2, 1]
