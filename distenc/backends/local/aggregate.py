"""Labels added up by category, for rows in memory."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from distenc import kernels
from distenc.statistics import Codes, Floats, Statistics, factorize


def aggregate(columns: Sequence[pa.ChunkedArray], labels: Floats) -> tuple[Codes, Statistics]:
    """Each row's code, and the statistics of every code, also of those without a label."""
    codes, categories, size = factorize(columns, len(labels))
    return codes, Statistics(categories, kernels.sum_labels(codes, labels, size))
