"""Places in any fsspec store, and the folders in which engines keep large tables."""

from __future__ import annotations

import atexit
import os
import tempfile
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from distenc import options
from distenc.errors import InvalidValueError


@dataclass(frozen=True)
class Place:
    """A file or a folder."""

    fs: Any
    path: str
    #: The same place for Spark, which needs the scheme and the host as the user wrote them.
    url: str

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> Place:
        from fsspec.core import url_to_fs
        from fsspec.implementations.local import LocalFileSystem

        fs, inner = url_to_fs(os.fspath(path))
        return cls(fs, inner, f"file://{inner}" if isinstance(fs, LocalFileSystem) else os.fspath(path).rstrip("/"))

    def __truediv__(self, name: str) -> Place:
        return Place(self.fs, f"{self.path}/{name}", f"{self.url}/{name}")

    def names(self) -> list[str]:
        """What a folder holds. Nothing if it does not exist."""
        self.fs.invalidate_cache(self.path)
        paths = self.fs.ls(self.path, detail=False) if self.fs.isdir(self.path) else []
        return sorted(path.rstrip("/").rsplit("/", 1)[-1] for path in paths)

    def read(self) -> bytes:
        content: bytes = self.fs.cat_file(self.path)
        return content

    def write(self, content: bytes) -> None:
        self.fs.makedirs(self.path.rsplit("/", 1)[0], exist_ok=True)
        self.fs.pipe_file(self.path, content)

    def create(self, content: bytes, *, draft: Place) -> None:
        """Write a file that does not exist yet, so that a reader meets all of it or nothing."""
        if not self.url.startswith("file://"):
            self.fs.pipe_file(self.path, content, mode="create")
            return
        draft.write(content)
        try:
            os.link(draft.path, self.path)
        except FileExistsError:
            raise
        except OSError:  # a mount without hard links, as those of object stores are
            with open(self.path, "xb") as file:
                file.write(content)
        finally:
            os.unlink(draft.path)

    def remove(self) -> None:
        """Delete a folder. fsspec's `rm` would take the path for a pattern."""
        self.fs.invalidate_cache(self.path)
        for folder, _, names in self.fs.walk(self.path, topdown=False):
            for name in names:
                self.fs.rm_file(f"{folder}/{name}")
            with suppress(OSError):  # object stores have no folders
                self.fs.rmdir(folder)


def has_work_folder(*, on_this_machine: bool) -> bool:
    return on_this_machine or options.current.work_dir is not None


def work_folder(*, on_this_machine: bool) -> Place:
    """A new folder that the driver and the workers share. It is deleted when this process ends."""
    work_dir = options.current.work_dir
    if not has_work_folder(on_this_machine=on_this_machine):
        raise no_work_dir()
    if work_dir is None:
        folder = Place.of(tempfile.mkdtemp(prefix="distenc-"))
    else:
        folder = Place.of(work_dir) / f"distenc-{uuid.uuid4().hex}"
    atexit.register(_remove, folder, os.getpid())
    return folder


def no_work_dir() -> InvalidValueError:
    return InvalidValueError(
        f"The keys have more categories than broadcast_rows={options.current.broadcast_rows:,} allows (for training "
        "values in folds, each counts once in each fold), so the cluster must keep them in files. Call "
        "distenc.set_options(work_dir=...) with a folder or URL that the driver and all workers can reach, or raise "
        "broadcast_rows."
    )


def _remove(folder: Place, owner: int) -> None:
    if os.getpid() == owner:  # a forked child inherits the exit handlers
        folder.remove()
