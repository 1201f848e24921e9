"""Names for the arrays that the kernels take and give."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

#: For each row, the position of its category.
Codes = NDArray[np.int32]
Floats = NDArray[np.float64]
