"""The one job over pieces: plan, move if need be, summarize, carry, and encode. A plain fit stops after the carry."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from distenc.model.model import Model
from distenc.model.sets import ModelSet
from distenc.model.training import Training
from distenc.pieces.buckets import Buckets
from distenc.pieces.carry import carry_to_pieces
from distenc.pieces.encode import Encoding
from distenc.pieces.frames import Pieces
from distenc.pieces.messages import Inbox
from distenc.pieces.move import MovedPieces
from distenc.pieces.plan import Plan
from distenc.pieces.runner import Handle
from distenc.pieces.summarize import Mailing, footprint_per_row, send_history
from distenc.pieces.survey import Findings
from distenc.routes import totals
from distenc.routes.totals import Totals
from distenc.rows import row_order
from distenc.rows.thinning import Thinned
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe_sets import RecipeSet
from distenc.stats.statistics import parts_for
from distenc.storage.budget import Budget

#: A bucket takes the cells of at most this number of pieces.
_MOST_PIECES_PER_BUCKET = 8
#: From this number of pieces on, their parcels are so many that a trial of a few pieces pays.
_FEWEST_PIECES_FOR_A_TRIAL = 32
_PIECES_IN_A_TRIAL = 2
#: The footprint that a trial aims to give each bucket.
_FOOTPRINT_PER_BUCKET = 1_500_000


class _Carried(NamedTuple):
    """What is known once all labels are added up."""

    plan: Plan
    #: What the buckets have reported.
    totals: Totals
    #: By piece and encoder.
    findings: list[list[Findings]]
    #: For each piece, the parcels of its carries.
    carries: list[list[Handle]]

    @property
    def beside_rows(self) -> list[Sequence[Any]]:
        """What the methods of an `Encoding` take after a piece's rows, each for all pieces."""
        checksums = [[found.checksum for found in of_piece] for of_piece in self.findings]
        return [self.plan.first_positions, self.plan.shards, checksums, self.carries]


def fit(pieces: Pieces, recipes: RecipeSet, budget: Budget) -> list[Model]:
    """The model of a frame for each recipe."""
    plan = Plan.of(pieces, recipes.blueprints.with_each(encodes=False))
    return _summarize_and_carry(plan, recipes, budget, None).totals.models()


def train(pieces: Pieces, recipes: RecipeSet, budget: Budget, history: ModelSet | None, keeps_batch: bool) -> Training:
    """The models of any history and of a later frame, and that frame with its training values, which are lazy."""
    blueprints = recipes.blueprints.with_each(keeps_batch=keeps_batch)
    plan = _plan_without_overlaps(pieces, blueprints, history)
    carried = _summarize_and_carry(plan, recipes, budget, history)
    models = carried.totals.models()
    encoding = Encoding(blueprints, carried.totals.rules(models))
    encoded = plan.pieces.with_outputs(blueprints, blueprints.inputs, encoding.of_piece, *carried.beside_rows)
    return Training(models, encoded, plan.size, carried.totals.batches() if keeps_batch else None)


def train_thinned(
    pieces: Pieces, recipes: RecipeSet, budget: Budget, wanted: int
) -> tuple[list[Model], Thinned | None]:
    """The models of a frame, and about a `wanted` number of its rows with their training values, if it has any."""
    blueprints = recipes.blueprints
    plan = _plan_without_overlaps(pieces, blueprints, None)
    carried = _summarize_and_carry(plan, recipes, budget, None)
    models = carried.totals.models()
    encoding = Encoding(blueprints, carried.totals.rules(models))
    thin = partial(encoding.thinned_piece, share=wanted / max(plan.size, 1))
    by_piece = plan.pieces.collect(thin, blueprints.inputs, beside=carried.beside_rows)
    parts = [part for of_piece in by_piece for part in of_piece]
    return models, Thinned.join(parts) if parts else None


def _plan_without_overlaps(pieces: Pieces, blueprints: BlueprintSet, history: ModelSet | None) -> Plan:
    """The plan of the pieces themselves or, if they overlap in the order, of those that their rows have moved to."""
    plan = Plan.of(pieces, blueprints)
    if history:
        history.lead.overall.check_precedes(plan.order_range)
    if not plan.overlaps:
        return plan
    extents = plan.extents
    del plan  # which frees any drafts
    return Plan.of(MovedPieces(pieces, extents, blueprints), blueprints)


def _summarize_and_carry(plan: Plan, recipes: RecipeSet, budget: Budget, history: ModelSet | None) -> _Carried:
    """Add all labels up."""
    runner = plan.pieces.runner
    blueprints = plan.blueprints
    buckets = _buckets_for(plan, history, budget)
    times = totals.block_times(recipes, history, plan.order_range, plan.shard_times)
    mailing = Mailing(blueprints, times, buckets.count)

    findings, summaries = plan.summarize(mailing)
    _check_row_order(blueprints, findings)
    cells = summaries.parcels()
    if history:
        send = partial(send_history, mailing=mailing)
        earlier = runner.run(send, totals.split_tables(history), addresses=buckets.count).parcels()
        cells = [of_history + of_frame for of_frame, of_history in zip(cells, earlier, strict=True)]

    carry = partial(carry_to_pieces, blueprints=blueprints, buckets=buckets)
    addresses = len(plan.pieces) if blueprints.lead.encodes else 0
    carried = runner.run(carry, range(buckets.count), cells, addresses=addresses)
    order_range = OrderRange.covering(found.order_range for of_piece in findings for found in of_piece)
    reported = Totals(Inbox.of(carried.reports()), recipes, history, order_range, buckets, budget)
    return _Carried(plan, reported, findings, carried.parcels())


def _check_row_order(blueprints: BlueprintSet, findings: Sequence[Sequence[Findings]]) -> None:
    for blueprint, by_piece in zip(blueprints, zip(*findings, strict=True), strict=True):
        if row_order.is_checked(blueprint):
            samples = [found.sampled_labels for found in by_piece if found.sampled_labels is not None]
            row_order.check(blueprint, samples)


def _buckets_for(plan: Plan, history: ModelSet | None, budget: Budget) -> Buckets:
    """The buckets of a job. Their number is fixed before any cell is sent, so that each task can address its own.

    Unless the cells have been counted, a bucket has room for those of a piece or a few: at most one for each row.
    """
    history_footprint = totals.footprint_of(history)
    if plan.footprint is not None and not any(model.overall.waiting for model in history or ()):
        footprint = plan.footprint + history_footprint
        return totals.buckets(parts_for(footprint), budget, may_exceed_budget=footprint > budget.rows)
    most_cells = plan.size * sum(len(blueprint.tallied_keys) for blueprint in plan.blueprints)
    for_frame = min(math.ceil(len(plan.pieces) / _pieces_per_bucket(plan)), parts_for(most_cells))
    return totals.buckets(for_frame + parts_for(history_footprint) - 1, budget)


def _pieces_per_bucket(plan: Plan) -> float:
    """How many pieces' cells a bucket should take. With fewer buckets, the parcels are fewer and larger."""
    blueprints = plan.blueprints
    if not blueprints.lead.encodes:  # such a bucket only merges, which costs less than dealing the cells out to more
        return _MOST_PIECES_PER_BUCKET
    count = len(plan.pieces)
    if count < _FEWEST_PIECES_FOR_A_TRIAL or any(blueprint.timing.delays for blueprint in blueprints):
        return 1
    step = count // _PIECES_IN_A_TRIAL
    trial = partial(footprint_per_row, blueprints=blueprints)
    per_row = max(plan.pieces.collect(trial, blueprints.inputs, slice(step // 2, None, step)))
    if not per_row:  # those pieces were empty, and tell nothing
        return 1
    per_piece = per_row * plan.size / count
    return min(max(_FOOTPRINT_PER_BUCKET / per_piece, 1), _MOST_PIECES_PER_BUCKET)
