"""The backend of any frame that offers its rows as `Pieces`. `routes.pieces` does the work."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from distenc.backends import Backend
from distenc.backends.queries import Queries, RowQueries
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.model.sets import ModelSet
from distenc.model.training import Training
from distenc.pieces.frames import Pieces
from distenc.pieces.lookups import look_up_pieces
from distenc.routes import pieces as job
from distenc.routes.rewriting import TaskRewriter
from distenc.rows import validation
from distenc.rows.rows import Rows
from distenc.rows.thinning import Thinned
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.targets import Target
from distenc.stats.category_types import kind_of

if TYPE_CHECKING:
    from distenc.rows.sampling import Sample


class PiecesBackend(Backend):
    """A frame whose pieces are numbered, and hold the same rows at every read."""

    pieces: Pieces

    @property
    def rewriter(self) -> Rewriter:
        return TaskRewriter(lambda: self.pieces.runner, self.budget)

    def text_examples(self, name: str) -> list[str]:
        if kind_of(self.type_of(name)) not in ("text", "nulls"):
            return []
        by_piece = self.pieces.collect(partial(validation.text_examples, name=name), [name])
        return [text for examples in by_piece for text in examples]

    def classes(self, target: Target) -> list[str]:
        kind = kind_of(self.type_of(target.name))
        if not (target.has_classes(kind) or kind == "nulls"):
            return []
        classes_in = partial(Rows.classes, target=target)
        if target.is_multiclass:  # the first piece may be enough to tell that there are too many
            (in_first,) = self.pieces.collect(classes_in, [target.name], slice(1))
            if len(in_first) > target.most_classes:
                return list(in_first)
        return sorted(set().union(*self.pieces.collect(classes_in, [target.name])))[: target.most_classes + 1]

    def fit(self, recipes: RecipeSet) -> list[Model]:
        return job.fit(self.pieces, recipes, self.budget)

    def train(self, recipes: RecipeSet, history: ModelSet | None = None, *, keeps_batch: bool = False) -> Training:
        budget = self.budget
        return job.train(self.pieces, recipes, budget, history and history.with_each(budget.applied_to), keeps_batch)

    def train_thinned(self, recipes: RecipeSet, wanted: int) -> tuple[Sequence[Model], Thinned | None]:
        return job.train_thinned(self.pieces, recipes, self.budget, wanted)

    def score(self, model: ModelSet) -> Any:
        return look_up_pieces(self.pieces, model.blueprints, model.with_each(self.budget.applied_to).lookups)

    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        from distenc.pieces.sample import sample  # which loads pandas

        return sample(self.pieces, recipe.blueprint, wanted)

    def queries(self) -> Queries:
        return _PieceQueries(self.pieces)


class _PieceQueries(RowQueries):
    """The answers for pieces, which may know their number of rows without a read."""

    def __init__(self, pieces: Pieces) -> None:
        super().__init__(pieces.collect)
        self._pieces = pieces

    def count_rows(self, names: Sequence[str]) -> int:
        return sum(self._pieces.count_rows(names))
