"""Whatever is done to a store, and wherever it crashes, its model is a fresh fit on the batches that survive."""

import contextlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import distenc
from distenc.storage.places import Place
from tests.support import oracle
from tests.support.commands import files_with
from tests.support.engines import Pandas
from tests.support.oracle import assert_close

USERS = ["ann", "bo", "cy", "dee"]
SEEDS = st.integers(0, 99)
#: After how many writes a step crashes. Most steps have fewer than 30.
CRASHES = st.none() | st.integers(0, 30)
#: All that changes a local folder.
WRITES = [
    (Place, "write"),
    (Place, "opened_for_writing"),
    (Place, "unlink"),
    (os, "rename"),
    (os, "replace"),
    (os, "link"),
]


class Crash(BaseException):
    """The process dies. No write after it succeeds, so nothing is cleaned up."""


def new_encoder():
    return distenc.CatBoostEncoder(["k"], "y", order_by="t", prior=0.5, min_count=1, half_life=20)


def rows_of(night, seed):
    random = np.random.default_rng([night, seed])
    return pa.table({"k": random.choice(USERS, 3), "y": random.random(3), "t": 10 * night + np.arange(3)})


@contextlib.contextmanager
def crashing_after(writes):
    count = itertools.count()

    def mortal(original):
        def call(*arguments, **keywords):
            if next(count) >= writes:
                raise Crash
            return original(*arguments, **keywords)

        return call

    with contextlib.ExitStack() as stack, contextlib.suppress(Crash):
        for owner, name in WRITES:
            stack.enter_context(mock.patch.object(owner, name, mortal(getattr(owner, name))))
        yield


class Schedule(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.store = distenc.ModelStore(self.root / "model", keep_versions=3)
        #: By night, the rows that the model holds and the users that were forgotten in them. The first is the fit's.
        self.held = {}
        self.nights = itertools.count()

    def teardown(self):
        shutil.rmtree(self.root)

    def step(self, call, after, crash):
        """Make a call that leads to other held rows. After a crash the model is old or new, and the call is rerun."""
        if crash is not None:
            with crashing_after(crash):
                call()
            assert self.is_fit_of(self.held) or self.is_fit_of(after)
            self.outputs_are_whole_or_absent()
        call()
        self.held = after

    def add(self, night, rows, crash, **more):
        """Add or correct a night, and check its training values."""
        output = self.root / f"train/{night}"
        after = self.held | {night: (rows, set())}
        self.step(lambda: self.store.update(rows, night, output=output, **more), after, crash)
        earlier = self.surviving({other: after[other] for other in after if other <= night})
        assert_close([pq.read_table(output)["k_te"]], oracle.training_values(new_encoder(), earlier)[:, -len(rows) :])

    def surviving(self, held):
        """The rows of some nights, with a forgotten user's under a name that is never scored."""
        tables = [
            rows.set_column(0, "k", pa.array(["?" if user in gone else user for user in rows["k"].to_pylist()]))
            for rows, gone in held.values()
        ]
        return pa.concat_tables(tables)

    def is_fit_of(self, held):
        if not (held and self.store.versions()):
            return not (held or self.store.versions())
        encoder, users = self.store.load(), {"k": USERS}
        expected = oracle.scoring_values(new_encoder(), self.surviving(held), users)
        has_batches = list(map(str, encoder.batches_)) == list(map(str, held))[1:]
        return has_batches and np.allclose(Pandas().score(encoder, users), expected, rtol=1e-12)

    def some_batch(self, seed):
        return list(self.held)[1:][seed % (len(self.held) - 1)]

    @initialize(seed=SEEDS, crash=CRASHES)
    def first_fit(self, seed, crash):
        self.fit(seed, crash)

    @precondition(lambda self: len(self.held) > 3)
    @rule(seed=SEEDS, crash=CRASHES)
    def fit(self, seed, crash):
        rows = rows_of(night := next(self.nights), seed)
        settings = {"output": self.root / f"train/{night}", "overwrite": True}
        self.step(lambda: self.store.fit(new_encoder(), rows, **settings), {night: (rows, set())}, crash)

    @rule(seed=SEEDS, crash=CRASHES)
    def update(self, seed, crash):
        night = next(self.nights)
        self.add(night, rows_of(night, seed), crash)

    @precondition(lambda self: len(self.held) > 1)
    @rule(seed=SEEDS, crash=CRASHES, loses_output=st.booleans())
    def retry(self, seed, crash, loses_output):
        night = self.some_batch(seed)
        output = self.root / f"train/{night}"
        if loses_output:
            shutil.rmtree(output, ignore_errors=True)
        self.step(lambda: self.store.update(self.held[night][0], night, output=output), self.held, crash)
        assert output.exists()

    @precondition(lambda self: len(self.held) > 1)
    @rule(seed=SEEDS, crash=CRASHES)
    def replace(self, seed, crash):
        night = self.some_batch(seed)
        self.add(night, rows_of(night, seed), crash, replace=True)

    @precondition(lambda self: len(self.held) > 1)
    @rule(seed=SEEDS, crash=CRASHES)
    def rollback(self, seed, crash):
        night = self.some_batch(seed)
        before = {other: self.held[other] for other in self.held if other < night}
        self.step(lambda: self.store.rollback(night), before, crash)

    @rule(user=st.sampled_from(USERS), by_save=st.booleans(), crash=CRASHES)
    def forget(self, user, by_save, crash):
        def call():
            if by_save:
                return self.store.load().forget({"k": [user]}).save(self.root / "model")
            with mock.patch("warnings.warn"):  # that the user is not there
                return self.store.forget({"k": [user]})

        self.step(call, {night: (rows, gone | {user}) for night, (rows, gone) in self.held.items()}, crash)
        assert not files_with(self.root / "model", user)

    @rule(seed=SEEDS, adds_batch=st.booleans(), crash=CRASHES)
    def save(self, seed, adds_batch, crash):
        rows = rows_of(night := next(self.nights), seed)
        adds_batch &= len(self.held) > 1  # a save goes on keeping batches, but only an update starts to

        def call():
            encoder = self.store.load()
            (encoder.partial_fit(rows, night) if adds_batch else encoder).save(self.root / "model")

        self.step(call, self.held | ({night: (rows, set())} if adds_batch else {}), crash)

    @invariant()
    def the_model_is_a_fresh_fit(self):
        assert self.is_fit_of(self.held)

    @invariant()
    def outputs_are_whole_or_absent(self):
        for output in self.root.glob("train/[0-9]*"):
            assert (pq.read_table(output).num_rows, (output / "_SUCCESS").exists()) == (3, True)


TestSchedule = Schedule.TestCase
TestSchedule.settings = settings(
    max_examples=10,
    stateful_step_count=20,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
