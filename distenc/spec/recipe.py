"""The recipe: an encoder's parameters, checked and frozen. The driver compiles it into a blueprint."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from distenc import checks
from distenc.errors import InvalidValueError
from distenc.kernels.pooling import ERA, SQUARES, SUM, WEIGHT
from distenc.spec import parameters, targets
from distenc.spec.blueprint import Blueprint
from distenc.spec.histories import HistoryLayout
from distenc.spec.keys import Key, Member, as_written, column_of, title_of
from distenc.spec.layout import COUNTING_KINDS, Layout, Term
from distenc.spec.order_ranges import OrderRange
from distenc.spec.smoothings import Smoothing, SmoothingByKey
from distenc.spec.targets import Target
from distenc.spec.timing import Timing
from distenc.spec.visibility import VISIBILITIES, Earlier, Everything, Visibility
from distenc.spec.visible import Visible
from distenc.stats.aggregates import Aggregate, Moments

#: The most keys in the chain of parents above a key. Each deepens an expression, and engines limit that depth.
MOST_ANCESTORS = 50

#: What an encoder without a target has in place of the parameters that it lacks. No output depends on them.
_WITHOUT_TARGET: dict[str, Any] = {
    **dict.fromkeys(["label_delay", "label_time", "weight", "parents"]),
    "target": (),
    "values": (),
    "target_type": "auto",
    "positive": None,
    "classes": None,
    "smoothing": 1.0,
    "prior": 0.0,
    "min_count": 1,
    "unseen": "prior",
}


@dataclass(frozen=True)
class Recipe:
    """What an encoder is to compute."""

    keys: tuple[Key, ...]
    #: A `CountEncoder` and a `HistoryEncoder` have none.
    targets: tuple[Target, ...]
    visibility: Visibility
    #: The kinds of output, which the parameter `outputs` lists.
    kinds: tuple[str, ...]
    #: For each key, the position of its parent.
    parent_positions: tuple[int | None, ...]

    # Each of the fields below is the checked parameter of its name. The prior "auto" has become what it stands for.
    values: tuple[str, ...]
    smoothing: Smoothing | SmoothingByKey
    prior: float | Visible | str
    min_count: int
    unseen: str
    missing: str
    weight: str | None
    prefix: str
    dtype: str

    @classmethod
    def of(cls, encoder: str, values: Mapping[str, Any]) -> Recipe:
        """Check the parameters of one of `parameters.ENCODERS`, each alone and all together."""
        checked = _WITHOUT_TARGET | parameters.checked(encoder, values)
        if isinstance(checked["smoothing"], Mapping):
            default = parameters.PARAMETERS["smoothing"].defaults[encoder]
            checked["smoothing"] = SmoothingByKey.of(
                checked["smoothing"], checked["columns"], checked["target"], default
            )
        visibility = _visibility_of(encoder, checked)
        if checked["prior"] == "auto":
            checked["prior"] = visibility.default_prior
        recipe = cls(
            keys=checked["columns"],
            targets=targets.targets_of(checked),
            visibility=visibility,
            kinds=checked["outputs"],
            parent_positions=_parent_positions(checked["parents"] or {}, checked["columns"]),
            **{name: checked[name] for name in _PARAMETER_FIELDS},
        )
        recipe._check_kinds()
        recipe._check_timing()
        recipe._check_targets()
        recipe._check_output_names()
        return recipe

    @property
    def encoder(self) -> str:
        """Which of `parameters.ENCODERS` has this recipe."""
        if self.targets:
            return self.visibility.encoder
        return "history" if self.values else "count"

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters that give this recipe, as a user would write them."""
        parents = {
            as_written(key): as_written(self.keys[parent])
            for key, parent in zip(self.keys, self.parent_positions, strict=True)
            if parent is not None
        }
        values = {
            "columns": list(map(as_written, self.keys)),
            **(targets.parameters_of(self.targets) if self.targets else {}),
            **{name: getattr(self, name) for name in _PARAMETER_FIELDS},
            "values": self.values[0] if len(self.values) == 1 else list(self.values),
            "outputs": self.kinds[0] if len(self.kinds) == 1 else list(self.kinds),
            "parents": parents or None,
            **self.visibility.parameters,
        }
        if isinstance(self.smoothing, SmoothingByKey):
            values["smoothing"] = self.smoothing.as_dict(self.keys, [target.name for target in self.targets])
        return parameters.with_defaults(self.encoder, values)

    def smoothing_of(self, position: int, target_number: int) -> Smoothing:
        """The smoothing that was asked for the key at a position, and for one of the targets."""
        by_key = self.smoothing
        return by_key.values[position][target_number] if isinstance(by_key, SmoothingByKey) else by_key

    @cached_property
    def smoothings(self) -> list[Smoothing]:
        """Each smoothing that was asked for, once."""
        if isinstance(self.smoothing, SmoothingByKey):
            return list(dict.fromkeys(value for by_target in self.smoothing.values for value in by_target))
        return [self.smoothing]

    @property
    def chooses_smoothing(self) -> bool:
        """Whether any key's smoothing is "auto"."""
        return "auto" in self.smoothings

    @property
    def timing(self) -> Timing:
        return self.visibility.timing

    @cached_property
    def blueprint(self) -> Blueprint:
        """What the tasks of a job that gives training values are told."""
        return Blueprint(
            keys=self.keys,
            members=self.members,
            key_columns=self.key_columns,
            inputs=self.inputs,
            targets_with_channels=self.targets_with_channels,
            values=self.values,
            needs_two_classes="woe" in self.kinds,
            weight=self.weight,
            missing=self.missing,
            aggregate=self.aggregate,
            total_moments=Moments.first(SQUARES + 1) if self.chooses_smoothing else self._moments,
            visibility=self.visibility,
            layout=self.layout,
            visible_terms=self._visible_terms(),
            prior_fallback=self.prior.fallback if isinstance(self.prior, Visible) else None,
            outputs=self.outputs,
            dtype=self.dtype,
        )

    @cached_property
    def layout(self) -> Layout:
        if self.values:
            return HistoryLayout((), self.kinds, self.parent_positions, self.timing.half_lives, self.values)
        return Layout(self.targets, self.kinds, self.parent_positions, self.timing.half_lives)

    @property
    def targets_with_channels(self) -> list[tuple[Target, range]]:
        """Each target, with the numbers of its channels. Those of a `CountEncoder` belong to none."""
        return list(zip(self.targets, self.layout.channels_by_target, strict=False))

    @cached_property
    def outputs(self) -> list[str]:
        """The names of all output columns."""
        return [name for key in self.keys for name in self.outputs_of(key)]

    def outputs_of(self, key: Key) -> list[str]:
        """The names of one key's output columns."""
        stem = self.prefix + "__".join(map(title_of, key))
        return [stem + ending for ending in self.layout.endings]

    @property
    def aggregate(self) -> Aggregate:
        """How a category's labels are added up."""
        return self._moments

    @property
    def weighs_labels(self) -> bool:
        """Whether a label may weigh other than 1, by its column of weights or by its age."""
        return self.weight is not None or self.timing.fades

    @property
    def training_min_count(self) -> int:
        """An ordered scan does without `min_count`, unless it has a refresh: then it does all that scoring does."""
        return 1 if isinstance(self.visibility, Earlier) and not self.timing.refreshes else self.min_count

    @property
    def has_spread(self) -> bool:
        """Whether an output needs the labels' squares."""
        return "variance" in self.kinds or "std" in self.kinds

    @property
    def may_score_null(self) -> bool:
        return "null" in (self.unseen, self.missing) or self.has_spread or bool(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of channels and that of fields in a category's sums."""
        return len(self.layout.channels), len(self.aggregate.fields)

    @property
    def total_shape(self) -> tuple[int, int]:
        """The `shape` of the sums of all labels together. To choose the smoothing, they need the squares."""
        return len(self.layout.channels), len(self.blueprint.total_moments.fields)

    @cached_property
    def members(self) -> list[Member]:
        """The members of all keys, each once."""
        return list(dict.fromkeys(member for key in self.keys for member in key))

    @cached_property
    def key_columns(self) -> list[str]:
        """The columns of all keys, each once."""
        return list(dict.fromkeys(map(column_of, self.members)))

    @property
    def inputs(self) -> list[str]:
        """The columns that fitting reads."""
        names = [*self.key_columns, *(target.name for target in self.targets), *self.values]
        if self.weight is not None:
            names.append(self.weight)
        return list(dict.fromkeys([*names, *self.visibility.columns, *self.timing.columns]))

    @property
    def hidden_targets(self) -> list[str]:
        """The targets in which a training row may not see its own label. A `MeanEncoder` hides none."""
        return [] if isinstance(self.visibility, Everything) else [target.name for target in self.targets]

    def clock_of(self, order_range: OrderRange) -> float:
        """The latest arrival that a fit of rows in this range can see: the start of its last row's period."""
        return self.timing.period_start(order_range.last_time)

    def with_classes(self, met_by_target: Sequence[Iterable[str]], *, is_batch: bool = False) -> Recipe:
        """The recipe once each target has met the classes of some rows. See `Target.with_classes`."""
        pairs = zip(self.targets, met_by_target, strict=True)
        recipe = replace(self, targets=tuple(target.with_classes(met, is_batch=is_batch) for target, met in pairs))
        if any(target.is_multiclass for target in self.targets):
            recipe._check_output_names()
        return recipe

    def difference(self, other: Recipe) -> str | None:
        """In words, a parameter in which the recipes of two encoders of one kind differ. None if they are equal."""
        if self == other:
            return None
        theirs = other.parameters
        name, value = next((name, value) for name, value in self.parameters.items() if value != theirs[name])
        return f"{name} ({value!r} and {theirs[name]!r})"

    def check_ancestors(self) -> None:
        """Refuse to fit a chain of parents that is too long. A stored model that has one still opens."""
        for key, ancestor in zip(self.keys, self.parent_positions, strict=True):
            for _ in range(MOST_ANCESTORS):
                ancestor = None if ancestor is None else self.parent_positions[ancestor]
            if ancestor is not None:
                raise InvalidValueError(
                    f"parents puts more than {MOST_ANCESTORS} keys above {as_written(key)!r}, the most that distenc "
                    "takes. Shorten that chain."
                )

    @property
    def _moments(self) -> Moments:
        """The fewest moments from which all outputs follow."""
        if self.timing.fades or self.timing.latest_outputs:
            return Moments.first(ERA + 1, needs_squares=self.has_spread)
        if self.has_spread:
            return Moments.first(SQUARES + 1)
        return Moments.first(SUM + 1 if self.weight is None else WEIGHT + 1)

    def _visible_terms(self) -> list[Term]:
        """The terms of a training row's baseline that come from only the rows that it may see."""
        layout = self.layout
        terms = []
        if self.prior == "visible" or isinstance(self.prior, Visible):
            terms += [Term("mean", channel) for channel in range(len(layout.channels))]
        # A number as the prior promises that no hidden label moves a value, and it says nothing of the variance.
        if self.prior != "mean":
            terms += [term for term in layout.outputs if term.kind == "variance"]
        terms += [Term("count", channel) for kind, channel in layout.outputs if kind == "share"]
        return terms + [Term("weight", channel) for kind, channel in layout.outputs if kind == "frequency"]

    def _check_timing(self) -> None:
        for smoothing in self.smoothings:
            if self.timing.fades and not (isinstance(smoothing, float) and smoothing > 0):
                raise InvalidValueError(
                    f"half_life needs a number above 0 as smoothing, not {smoothing!r}: faded labels give way to the "
                    "prior."
                )
        if self.timing.label_time in self.key_columns and self.timing.label_time not in self.visibility.columns:
            raise InvalidValueError(
                f"The label_time column {self.timing.label_time!r} is also a key, but no row knows it at its own time. "
                "Take it out of columns."
            )

    def _check_targets(self) -> None:
        for target in self.targets:
            if target.name in self.key_columns:
                raise InvalidValueError(
                    f"The target {target.name!r} is also a key, which leaks it. Take it out of columns."
                )
            if target.name == self.weight:
                raise InvalidValueError(f"The target {target.name!r} is also the weight. Weigh by another column.")
            if target.name in self.visibility.columns:
                raise InvalidValueError(
                    f"The {self.visibility.role} comes from the target {target.name!r}, which leaks it. "
                    "Use a time or an id."
                )
            if target.is_multiclass and isinstance(self.prior, float):
                raise InvalidValueError(
                    f"One number cannot be the prior of every class of {target.name!r}. Take 'mean' or 'visible'."
                )
            if target.is_multiclass and "woe" in self.kinds:
                raise InvalidValueError(f"The output 'woe' is for two classes, and {target.name!r} is multiclass.")

    def _check_kinds(self) -> None:
        for kind in self.kinds:
            checks.choice("Each of outputs", kind, parameters.HISTORY_OUTPUTS if self.values else parameters.SUFFIXES)
        number = self.prior.fallback if isinstance(self.prior, Visible) else self.prior
        if "woe" in self.kinds and not isinstance(number, str) and not 0 <= number <= 1:
            raise InvalidValueError(f"The output 'woe' needs a prior from 0 to 1, not {number!r}.")
        if self.encoder == "count" and (others := [kind for kind in self.kinds if kind not in COUNTING_KINDS]):
            raise InvalidValueError(f"outputs can be 'count' and 'share' without a target, and not {others[0]!r}.")

    def _check_output_names(self) -> None:
        repeated = [output for output, uses in Counter(self.outputs).items() if uses > 1]
        if repeated:
            rivals = [repr(as_written(key)) for key in self.keys if repeated[0] in self.outputs_of(key)]
            who = f"The keys {' and '.join(rivals)}" if len(rivals) > 1 else "Two targets, classes or values"
            raise InvalidValueError(f"{who} would both write {repeated[0]!r}. Drop or rename one.")


_PARAMETER_FIELDS = [field.name for field in fields(Recipe) if field.name in parameters.PARAMETERS]


def _visibility_of(encoder: str, checked: Mapping[str, Any]) -> Visibility:
    if encoder in VISIBILITIES:
        return VISIBILITIES[encoder].of(checked)
    if encoder == "history" and checked["order_by"] is None:
        raise InvalidValueError(
            "A history needs order_by: the time, or another column that says which rows are earlier."
        )
    ordered = Earlier.of(checked)  # which refuses a timing without an order
    return ordered if ordered.columns else Everything()


def _parent_positions(parents: Mapping[Key, Key], keys: Sequence[Key]) -> tuple[int | None, ...]:
    """For each key, the position of its parent."""
    positions = {key: position for position, key in enumerate(keys)}
    for key in (*parents, *parents.values()):
        if key not in positions:
            raise InvalidValueError(
                f"parents names {as_written(key)!r}, which is not a key. Write it as in columns, or list it there too."
            )
    _check_no_cycle(parents)
    return tuple(positions[parents[key]] if key in parents else None for key in keys)


def _check_no_cycle(parents: Mapping[Key, Key]) -> None:
    try:
        TopologicalSorter({child: [parent] for child, parent in reversed(list(parents.items()))}).prepare()
    except CycleError as error:
        cycle = " -> ".join(repr(as_written(key)) for key in reversed(error.args[1]))
        raise InvalidValueError(f"parents has a cycle: {cycle}. One of these keys must have no parent.") from None
