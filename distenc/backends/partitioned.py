"""The backend of any frame that can offer its rows as `Partitions`. `blocks.partitioned` does the work."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from distenc.backends import Backend
from distenc.backends.queries import Queries, RowQueries
from distenc.blocks.partitioned import lookups, ordered, totals
from distenc.blocks.partitioned.partitions import Partitions
from distenc.blocks.rewriting import TaskRewriter
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.model.training import OrderedFit
from distenc.rows import validation
from distenc.rows.rows import Rows
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target
from distenc.stats.category_types import kind_of

if TYPE_CHECKING:
    from distenc.rows.sampling import Sample


class PartitionedBackend(Backend):
    """A frame whose partitions are numbered, and the same at every read."""

    @abstractmethod
    def partitions(self, columns: Iterable[str]) -> Partitions:
        """The frame's partitions, for a job that reads these columns. One may be listed twice."""

    @property
    def rewriter(self) -> Rewriter:
        return TaskRewriter(lambda tasks: self.partitions([]).runner, self.budget)

    def text_examples(self, name: str) -> list[str]:
        if kind_of(self.type_of(name)) not in ("text", "nulls"):
            return []
        partitions = self.partitions([name])
        by_partition = partitions.runner.collect(partitions.map(partial(validation.text_examples, name=name)))
        return [text for examples in by_partition for text in examples]

    def classes(self, target: Target) -> list[str]:
        kind = kind_of(self.type_of(target.name))
        if not (target.has_classes(kind) or kind == "nulls"):
            return []
        partitions = self.partitions([target.name])
        runner = partitions.runner
        tasks = partitions.map(partial(Rows.classes, target=target))
        if target.is_multiclass:  # the first partition may be enough to tell that there are too many
            in_first: list[str] = runner.collect(tasks[:1])[0]
            if len(in_first) > target.most_classes:
                return in_first
        return runner.collect([runner.reduce(partial(_united, most=target.most_classes + 1), tasks)])[0]

    def fit(self, recipe: Recipe) -> Model:
        return totals.fit(self.partitions, recipe, self.budget)

    def fit_ordered(self, recipe: Recipe, history: Model | None, *, keeps_batch: bool = False) -> OrderedFit:
        return ordered.fit_ordered(self.partitions, recipe, history, self.budget, keeps_batch)

    def fit_by_cell(self, recipe: Recipe) -> tuple[Model, Any]:
        return totals.fit_by_cell(self.partitions(recipe.inputs), recipe, self.budget)

    def score(self, model: Model) -> Any:
        tables = self.budget.applied_to(model).lookups
        return lookups.look_up_partitions(self.partitions(model.recipe.key_columns), model.recipe, tables)

    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        from distenc.blocks.partitioned.sample import sample  # which loads pandas

        return sample(self.partitions(recipe.inputs), recipe, wanted)

    def queries(self) -> Queries:
        return RowQueries(self._collect)

    def _collect(self, function: Callable[[Rows], Any], names: Sequence[str]) -> list[Any]:
        partitions = self.partitions(names)
        return partitions.runner.collect(partitions.map(function))


def _united(classes_by_partition: list[list[str]], most: int) -> list[str]:
    return sorted(set().union(*classes_by_partition))[:most]
