"""pandas frames."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from distenc.backends.memory import pandas_columns, pandas_results
from distenc.backends.memory.backend import MemoryBackend
from distenc.backends.queries import Cutoff
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs


class PandasBackend(MemoryBackend):
    """A pandas frame."""

    def _read(self, threads: int) -> Rows:
        return pandas_columns.rows_of(self.frame, threads)

    def _with_outputs(self, names: Sequence[str], outputs: Outputs, *, may_have_nulls: bool = True) -> pd.DataFrame:
        return pandas_results.with_outputs(self.frame, names, outputs, self.rows.threads)

    def _as_table(self) -> pa.Table:
        return pandas_results.as_table(self.frame)

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> pd.DataFrame:
        return pandas_results.blank_late(self.frame, cutoff, names)


BACKEND = PandasBackend
