"""Replaying a table through `Live` gives its training values, whatever else happens on the way."""

import datetime as dt
import random
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import distenc
from tests.support import feature_sets, histories, oracle, samples
from tests.support.live import contents
from tests.support.oracle import assert_close

LABELS = ("y", "flag", "answer", "kind")
#: Rows before this time are fitted, and each batch after it lasts `BATCH`.
START, BATCH = 12, 5
TIMINGS = [name for name in samples.TIMINGS if "refresh" not in name]


class Replay:
    """Scores each moment's rows and then observes them, with repeats, labels that follow, and publishes that lag."""

    def __init__(self, live, encoder, table, seed):
        self.live, self.encoder, self.table, self.random = live, encoder, table, random.Random(seed)
        self.observed, self.without_label, self.next_batch = [], [], 0
        live.publish(encoder.fit(table.filter(pc.field("t") < START)))

    def scores(self):
        scored = {}
        later = self.table.filter(pc.field("t") >= START).sort_by("t").to_pylist()
        for time, rows in ((time, list(rows)) for time, rows in groupby(later, lambda row: row["t"])):
            self.observe_labels(lambda row, now=time: self.arrival(row) < now or self.random.random() < 0.2)
            while self.next_batch < batch_of(rows[0]) and self.random.random() < 0.3:
                self.publish()
            scored |= zip((row["row"] for row in rows), self.live.score(rows), strict=True)
            self.random.shuffle(rows)
            self.without_label += [row for row in rows if self.random.random() < 0.4]
            self.observe([row | dict.fromkeys(LABELS) if row in self.without_label else row for row in rows])
            self.observe(self.random.sample(self.observed, min(len(self.observed), 2)))
        return np.array([list(scored[row].values()) for row in sorted(scored)]).T

    def arrival(self, row):
        """Until when a row's label may be kept back."""
        if getattr(self.encoder, "label_time", None):
            return row["known"] or row["t"]
        return row["t"] + (getattr(self.encoder, "label_delay", None) or 0)

    def observe_labels(self, is_due):
        due = list(filter(is_due, self.without_label))
        self.without_label = [row for row in self.without_label if row not in due]
        self.observe(due)

    def observe(self, rows):
        for batch, of_batch in ((batch, list(of_batch)) for batch, of_batch in groupby(rows, batch_of)):
            if self.random.random() < 0.5:
                self.live.observe(of_batch * 2, event_id=[row["row"] for row in of_batch] * 2, batch_id=batch)
            else:
                for row in of_batch:
                    self.live.observe(row, event_id=row["row"], batch_id=batch)
        self.observed += rows

    def publish(self):
        start = START + self.next_batch * BATCH
        batch = self.table.filter((pc.field("t") >= start) & (pc.field("t") < start + BATCH))
        self.live.publish(self.encoder.partial_fit(batch, batch_id=self.next_batch))
        self.next_batch += 1


def batch_of(row):
    return (row["t"] - START) // BATCH


def check(live, encoder, table, seed, definition=oracle):
    trained = encoder.fit_transform(table)
    is_later = table["t"].to_numpy() >= START
    replayed = Replay(live, encoder, table, seed).scores()
    assert_close(replayed, np.array([trained[name].to_numpy()[is_later] for name in encoder.output_columns]))
    assert_close(replayed, definition.training_values(encoder, table)[:, is_later])


@pytest.mark.parametrize(("seed", "timing"), list(enumerate([None, None, *TIMINGS * 2])))
def test_a_replay_gives_the_training_values(live, seed, timing):
    features = [None, *samples.FEATURES][seed % 5]
    encoder = samples.timed(timing, features, seed) if timing else samples.featured("ordered", features, seed)
    encoder.unseen = "prior"
    encoder.prior = distenc.Visible(0.4) if encoder.prior == "mean" else encoder.prior
    encoder.smoothing = 1.5 if encoder.smoothing == "auto" else encoder.smoothing
    check(live, encoder, samples.timed_table(seed, rows=70), seed)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["plain", "one-value", "fading", "half-lives"])))
def test_a_replay_of_a_history(live, seed, name):
    check(live, histories.encoder(name), samples.table(seed, rows=70), seed, histories)


def test_a_replay_of_a_feature_set(live):
    check(live, feature_sets.timed(), samples.timed_table(0, rows=70), 0, feature_sets)


@pytest.mark.parametrize("type_", [pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")], ids=str)
def test_a_replay_in_dates_and_times(live, type_):
    days = [dt.datetime(1969, 12, 20) + dt.timedelta(days=day) for day in range(0, 30, 2)]
    table = pa.table({"k": list("aab") * 5, "t": pa.array(days).cast(type_), "y": np.arange(15.0)})
    encoder = distenc.CatBoostEncoder(["k"], "y", order_by="t", label_delay="4d", half_life="3d")
    expected = oracle.training_values(encoder, table)[0, 5:]
    live.publish(encoder.fit(table[:5]))
    for number, row in enumerate(table[5:].to_pylist()):
        assert_close(live.score(row)["k_te"], expected[number])
        live.observe(row, event_id=number, batch_id=dt.date(1970, 1, 1))


@pytest.mark.parametrize("name", ["mixed", "unordered"])
def test_every_encoder_counts_observed_rows_as_if_it_had_fitted_them(live, name):
    table, new, features = samples.table(0, rows=60), samples.table(1, rows=20), feature_sets.SETS[name]()
    for encoder in features.encoders:
        vars(encoder).update({"smoothing": 2.0, "min_count": 1} if hasattr(encoder, "smoothing") else {})
    live.publish(features.fit(table[:30]))
    live.observe(table[30:].to_pylist(), event_id=list(range(30)), batch_id="today")
    scored = np.array([list(row.values()) for row in live.score(new.to_pylist())]).T
    assert_close(scored, feature_sets.scoring_values(features, table, new))


def test_any_order_of_arrival_gives_the_same_values(url):
    table = samples.timed_table(3, rows=60)
    features = feature_sets.timed().fit(table.filter(pc.field("t") < START))
    later = table.filter(pc.field("t") >= START).to_pylist()
    values = []
    for seed in range(3):
        live = distenc.Live(url, name=str(seed))
        live.publish(features)
        events = [*later, *later, *(row | dict.fromkeys(LABELS) for row in later)]
        random.Random(seed).shuffle(events)
        for row in events:
            live.observe(row, event_id=row["row"], batch_id=batch_of(row))
        values.append([list(live.score(row | {"t": 40}).values()) for row in later])
    assert_close(values[1:], [values[0]] * 2)


def test_many_waiting_labels_are_published_in_parts(live, url, tmp_path):
    """There are more marks than are written at a time, many arrive together, and they lie in files."""
    generator = np.random.default_rng(0)
    times, known = np.arange(6000), generator.integers(6000, 10_000, 6000)
    table = pa.table({"k": times % 2, "t": times, "known": np.where(times, known, 0), "y": generator.random(6000)})
    encoder = distenc.CatBoostEncoder(["k"], "y", order_by="t", label_time="known", half_life=900, outputs="variance")
    encoder.fit(table).save(tmp_path / "model")
    with distenc.set_options(broadcast_rows=1):
        live.publish(distenc.load(tmp_path / "model"))
    assert len(contents(url)) > 6000
    new = pa.table({"k": np.arange(40) % 2, "t": np.arange(6001, 10_100, 103), "known": [None] * 40, "y": [None] * 40})
    trained = encoder.fit_transform(pa.concat_tables([table, new.cast(table.schema)]))
    assert_close([row["k_var"] for row in live.score(new.to_pylist())], trained["k_var"][6000:])
