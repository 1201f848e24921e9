"""Backends: the adapters between the encoders and each kind of frame.

memory   pandas, Polars and Arrow, whose rows one process holds
dask     Dask frames, whose partitions are pieces
files    Parquet that tasks read themselves, a piece each, on threads, Dask or Spark
spark    Spark frames, which are staged as pieces or go through a plan of Spark's own
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from distenc.errors import InvalidTypeError
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.model.sets import ModelSet
from distenc.model.training import Training
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.targets import Target
from distenc.storage.budget import Budget
from distenc.storage.work_folders import WorkFolder

if TYPE_CHECKING:
    from distenc.backends.queries import Cutoff, Queries
    from distenc.datafiles.writers import Writer
    from distenc.rows.sampling import Sample
    from distenc.rows.thinning import Thinned

#: For each kind of frame: the module and the name of its class, and the module whose `BACKEND` takes it.
FRAMES = [
    ("pandas", "DataFrame", ".memory.on_pandas"),
    ("pyarrow", "Table", ".memory.on_arrow"),
    ("pyarrow", "RecordBatch", ".memory.on_arrow"),
    ("polars", "DataFrame", ".memory.on_polars"),
    ("polars", "LazyFrame", ".memory.on_lazy_polars"),
    ("pyspark.pandas", "DataFrame", ".spark.on_pandas"),
    ("dask.dataframe", "DataFrame", ".dask.backend"),
    ("pyspark.sql", "DataFrame", ".spark.backend"),
    ("pyspark.sql.connect.dataframe", "DataFrame", ".spark.backend"),
    ("distenc.backends.files.frame", "Files", ".files.backend"),
]


class Backend(ABC):
    """One frame, on its engine. A method that returns a frame gives this one with the recipes' outputs added."""

    #: Whether two column names that differ only in letter case are the same to the engine.
    ignores_case = False
    #: Whether its `writer` takes further formats than Parquet.
    writes_any_format = False
    #: A sentence, with a space before it, on how a column may have become text on this engine.
    text_advice: ClassVar[str] = ""

    def __init__(self, frame: Any, *, in_task: bool = False) -> None:
        self.frame = frame
        #: Whether the frame is one partition of a larger job, which has its own parallelism.
        self.in_task = in_task

    @property
    def names(self) -> Sequence[Hashable]:
        """The names of the frame's columns."""
        return list(self.frame.columns)

    @property
    def budget(self) -> Budget:
        """How much the driver may hold, and where this engine's workers can leave the rest."""
        return Budget.current()

    @property
    def rewriter(self) -> Rewriter:
        """What merges and filters the tables of large keys: this engine's tasks, if it has any."""
        return self.budget.rewriter

    def type_of(self, name: str) -> pa.DataType:
        """A column's type, or the null type if that is left to be checked when its values are read."""
        return pa.null()

    def suited_to(self, model: ModelSet, names: Sequence[str]) -> Backend:
        """The backend of the same rows, with those named columns whose types were only guessed in a model's."""
        return self

    def check(self, recipe: Recipe, *, training_values: bool) -> None:  # noqa: B027
        """Refuse, without any work, a fit that this engine cannot do."""

    def load(self, names: Sequence[str] | None) -> None:  # noqa: B027
        """Get ready for a fit that reads these columns, or all. A query whose rows must be in memory runs now."""

    def keeping_folders(self, result: Any, folders: set[WorkFolder]) -> Any:
        """The result, made to keep these work folders while it is in use.

        An eager result needs none. Nor does Spark need this, as it ties a folder to each frame that reads from it.
        """
        return result

    @abstractmethod
    def text_examples(self, name: str) -> list[str]:
        """The examples of an order column that `spec.text_order` describes. They are empty unless it holds text."""

    @abstractmethod
    def classes(self, target: Target) -> list[str]:
        """The classes of a target's labels, or more than it may have. It has none unless it is multiclass or text."""

    @abstractmethod
    def fit(self, recipes: RecipeSet) -> Sequence[Model]:
        """The model of the frame for each recipe."""

    @abstractmethod
    def train(self, recipes: RecipeSet, history: ModelSet | None = None, *, keeps_batch: bool = False) -> Training:
        """Fit the frame after any history, with its training values. `keeps_batch` asks for its own models too."""

    @abstractmethod
    def train_thinned(self, recipes: RecipeSet, wanted: int) -> tuple[Sequence[Model], Thinned | None]:
        """Fit the frame, and bring about a `wanted` number of its rows to the driver with their training values."""

    @abstractmethod
    def score(self, model: ModelSet) -> Any:
        """The frame with the values that fitted models give new rows."""

    @abstractmethod
    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        """About the `wanted` number of the labelled rows, or all if there are no more."""

    @abstractmethod
    def queries(self) -> Queries:
        """What answers a scheduled job's questions about the frame."""

    @abstractmethod
    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> Any:
        """The frame with null in some columns of floats, in the rows that are late."""

    @abstractmethod
    def writer(self) -> Writer:
        """What writes the frame to an output."""


def backend_for(frame: Any, *, in_task: bool = False) -> Backend:
    """The backend of a frame. This imports no engine: whoever made the frame already has."""
    for frame_module, class_name, backend_module in FRAMES:
        if isinstance(frame, getattr(sys.modules.get(frame_module), class_name, ())):
            backend: Backend = import_module(backend_module, __name__).BACKEND(frame, in_task=in_task)
            return backend
    shown = f"{type(frame).__module__}.{type(frame).__name__}"
    is_one_column = isinstance(frame, pa.ChunkedArray) or hasattr(type(frame), "to_frame")
    if hasattr(frame, "__arrow_c_stream__") and not is_one_column:
        return backend_for(pa.table(frame), in_task=in_task)
    hint = " For arrays, take the encoders of distenc.sklearn." if hasattr(frame, "shape") else ""
    raise InvalidTypeError(
        f"Expected a pandas, Polars, Dask or Spark DataFrame, an Arrow table or stream, or Files, not {shown}.{hint}"
    )
