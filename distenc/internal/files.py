"""What the command line needs to make `Files` of an input that it has listed itself."""

from __future__ import annotations

from distenc.backends.files.engines import Engine, engine_for
from distenc.backends.files.frame import Files, frame_of, table_of
from distenc.backends.files.table import LazyTable

__all__ = ["Engine", "Files", "LazyTable", "engine_for", "frame_of", "table_of"]
