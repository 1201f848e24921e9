"""A new aggregate is one class. This one keeps a category's greatest label, and no engine knows of it."""

from dataclasses import dataclass

import numpy as np
import pytest

import distenc
from distenc.spec.recipe import Recipe
from distenc.stats.formulas import Sums
from tests.support.oracle import assert_close


@dataclass(frozen=True)
class Greatest:
    """For labels above 0, in one channel. The formulas read the greatest as their mean."""

    fields = ("count", "greatest")

    def add_up(self, labels, size):
        sums = np.zeros((size, 1, 2))
        self.merge(labels.codes, np.stack([np.ones_like(labels.values), labels.values], axis=-1), sums)
        return sums

    def merge(self, codes, parts, into):
        np.add.at(into[..., 0], codes, parts[..., 0])
        np.maximum.at(into[..., 1], codes, parts[..., 1])

    def others(self, codes, parts, size):
        return self._seen(codes, parts, ~np.eye(len(codes), dtype=bool))

    def earlier_blocks(self, codes, blocks, parts, size):
        totals = np.zeros((size, 1, 2))
        self.merge(codes, parts, totals)
        return self._seen(codes, parts, blocks[:, None] > blocks), totals

    def scan(self, walk, size, carry):
        labels = walk.labels
        seen = np.zeros((len(walk.row_codes), 1, 2)) if carry is None else carry[walk.row_codes]
        for row, (code, visible) in enumerate(zip(walk.row_codes, walk.visible, strict=True)):
            earlier = labels._replace(codes=labels.codes[:visible], values=labels.values[:visible])
            self.merge([row], self.add_up(earlier, size)[[code]], seen)
        yield slice(0, len(seen)), self.channels(seen)
        if walk.take_totals:
            walk.take_totals(self.add_up(labels, size))

    def channels(self, sums):
        count, greatest = sums[:, 0].T
        return [Sums(count, greatest * count, count)]

    def _seen(self, codes, parts, sees):
        seen = np.zeros_like(parts)
        seeing, other = np.nonzero(sees & (codes[:, None] == codes))
        self.merge(seeing, parts[other], seen)
        return seen


@pytest.mark.parametrize("engine", ["pandas", "lists", "files", "dask-threads"], indirect=True)
@pytest.mark.parametrize("scheme", [{"order_by": "t"}, {"fold_column": "t"}])
def test_a_new_aggregate_runs_on_both_routes(engine, monkeypatch, scheme):
    monkeypatch.setattr(Recipe, "aggregate", Greatest())
    random = np.random.default_rng(0)
    k, y, t = random.integers(6, size=60), 1 + random.random(60), random.integers(5, size=60)
    class_ = distenc.CatBoostEncoder if "order_by" in scheme else distenc.TargetEncoder
    encoder = class_(["k"], "y", smoothing=0, prior=0, min_count=1, **scheme)
    sees = (k[:, None] == k) & (t[:, None] > t if "order_by" in scheme else t[:, None] != t)
    assert_close(engine.train(encoder, {"k": k, "y": y, "t": t}), (sees * y).max(axis=1))
    assert_close(engine.score(encoder, {"k": k}), ((k[:, None] == k) * y).max(axis=1))
