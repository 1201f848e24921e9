"""Labels added up by category, for rows in memory."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from distenc.labels import Labels
from distenc.statistics import Codes, Statistics, factorize


def aggregate(columns: Sequence[pa.ChunkedArray], labels: Labels) -> tuple[Codes, Statistics]:
    """Each row's code, and the statistics of every code, also of those without a label."""
    codes, categories, size = factorize(columns, len(labels))
    return codes, Statistics(categories, labels.sums(codes, size))
