"""What a job on Dask shares with the backend."""

from __future__ import annotations

from distenc.backends.dask.runner import current_client

__all__ = ["current_client"]
