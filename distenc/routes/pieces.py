"""The one job over pieces: plan, move if need be, summarize, carry, and encode. A plain fit stops after the carry."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from distenc.model.model import Model
from distenc.model.training import Training, rules_of
from distenc.pieces.buckets import Buckets
from distenc.pieces.carry import carry_to_pieces
from distenc.pieces.encode import encode_piece
from distenc.pieces.frames import Pieces
from distenc.pieces.messages import Inbox
from distenc.pieces.move import MovedPieces
from distenc.pieces.plan import Plan
from distenc.pieces.runner import Handle
from distenc.pieces.summarize import footprint_per_row, send_history
from distenc.pieces.survey import Findings
from distenc.routes import totals
from distenc.routes.totals import Totals
from distenc.rows import row_order
from distenc.spec.blueprint import Blueprint
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.stats.statistics import parts_for
from distenc.storage.budget import Budget

#: A bucket takes the cells of at most this number of pieces.
_MOST_PIECES_PER_BUCKET = 8
#: From this number of pieces on, their parcels are so many that a trial of a few pieces pays.
_FEWEST_PIECES_FOR_A_TRIAL = 32
_PIECES_IN_A_TRIAL = 2
#: The footprint that a trial aims to give each bucket.
_FOOTPRINT_PER_BUCKET = 1_500_000


def fit(pieces: Pieces, recipe: Recipe, budget: Budget) -> Model:
    """The model of a frame."""
    plan = Plan.of(pieces, replace(recipe.blueprint, encodes=False))
    reported, _, _ = _summarize_and_carry(plan, recipe, budget, None)
    return reported.model(None)


def train(pieces: Pieces, recipe: Recipe, budget: Budget, history: Model | None, keeps_batch: bool) -> Training:
    """The model of any history and of a later frame, and that frame with its training values, which are lazy."""
    blueprint = replace(recipe.blueprint, keeps_batch=keeps_batch)
    plan = _plan_without_overlaps(pieces, blueprint, history)
    reported, findings, carries = _summarize_and_carry(plan, recipe, budget, history)
    model = reported.model(history)

    encode = partial(encode_piece, rules=rules_of(model, history, reported.folds))
    checksums = [of_piece.checksum for of_piece in findings]
    encoded = plan.pieces.with_outputs(
        blueprint, blueprint.inputs, encode, plan.first_positions, plan.shards, checksums, carries
    )
    return Training(model, encoded, plan.size, reported.batch() if keeps_batch else None)


def _plan_without_overlaps(pieces: Pieces, blueprint: Blueprint, history: Model | None) -> Plan:
    """The plan of the pieces themselves or, if they overlap in the order, of those that their rows have moved to."""
    plan = Plan.of(pieces, blueprint)
    if history:
        history.overall.check_precedes(plan.order_range)
    if not plan.overlaps:
        return plan
    extents = plan.extents
    del plan  # which frees any drafts
    return Plan.of(MovedPieces(pieces, extents, blueprint), blueprint)


def _summarize_and_carry(
    plan: Plan, recipe: Recipe, budget: Budget, history: Model | None
) -> tuple[Totals, list[Findings], list[list[Handle]]]:
    """Add all labels up. Gives what the buckets report, each piece's findings, and the parcels of its carries."""
    runner = plan.pieces.runner
    blueprint = plan.blueprint
    buckets = _buckets_for(plan, history, budget)
    times = totals.block_times(recipe, history, plan.order_range, plan.shard_times)

    findings, summaries = plan.summarize(times, buckets.count)
    if row_order.is_checked(blueprint):
        row_order.check(blueprint, [found.sampled_labels for found in findings if found.sampled_labels is not None])
    cells = summaries.parcels()
    if history:
        send = partial(send_history, blueprint=blueprint, times=times, buckets=buckets.count)
        positions, tables = zip(*totals.split_tables(history), strict=True)
        earlier = runner.run(send, positions, tables, addresses=buckets.count).parcels()
        cells = [of_history + of_frame for of_frame, of_history in zip(cells, earlier, strict=True)]

    carry = partial(carry_to_pieces, blueprint=blueprint, buckets=buckets)
    carried = runner.run(carry, range(buckets.count), cells, addresses=len(plan.pieces) if blueprint.encodes else 0)
    order_range = OrderRange.covering(found.order_range for found in findings)
    reported = Totals(Inbox.of(carried.reports()), recipe, order_range, buckets, budget)
    return reported, findings, carried.parcels()


def _buckets_for(plan: Plan, history: Model | None, budget: Budget) -> Buckets:
    """The buckets of a job. Their number is fixed before any cell is sent, so that each task can address its own.

    Unless the cells have been counted, a bucket has room for those of a piece or a few: at most one for each row.
    """
    history_footprint = totals.footprint_of(history)
    if plan.footprint is not None and not (history and history.overall.waiting):
        footprint = plan.footprint + history_footprint
        return totals.buckets(parts_for(footprint), budget, may_exceed_budget=footprint > budget.rows)
    most_cells = plan.size * len(plan.blueprint.tallied_keys)
    for_frame = min(math.ceil(len(plan.pieces) / _pieces_per_bucket(plan)), parts_for(most_cells))
    return totals.buckets(for_frame + parts_for(history_footprint) - 1, budget)


def _pieces_per_bucket(plan: Plan) -> float:
    """How many pieces' cells a bucket should take. With fewer buckets, the parcels are fewer and larger."""
    if not plan.blueprint.encodes:  # such a bucket only merges, which costs less than dealing the cells out to more
        return _MOST_PIECES_PER_BUCKET
    count = len(plan.pieces)
    if count < _FEWEST_PIECES_FOR_A_TRIAL or plan.blueprint.timing.delays:
        return 1
    step = count // _PIECES_IN_A_TRIAL
    trial = partial(footprint_per_row, blueprint=plan.blueprint)
    per_row = max(plan.pieces.collect(trial, plan.blueprint.inputs, slice(step // 2, None, step)))
    if not per_row:  # those pieces were empty, and tell nothing
        return 1
    per_piece = per_row * plan.size / count
    return min(max(_FOOTPRINT_PER_BUCKET / per_piece, 1), _MOST_PIECES_PER_BUCKET)
