"""Places in any fsspec store, and the folders in which engines keep large tables."""

from __future__ import annotations

import atexit
import errno
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from distenc import options
from distenc.errors import InvalidValueError

_at_end: ContextVar[Callable[..., object]] = ContextVar("at_end", default=atexit.register)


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

    @property
    def name(self) -> str:
        return self.path.rsplit("/", 1)[-1]

    @property
    def is_local(self) -> bool:
        return self.url.startswith("file://")

    def resolved(self) -> Place:
        """Where any links lead."""
        return Place.of(os.path.realpath(self.path)) if self.is_local else self

    def parents(self) -> list[Place]:
        """Nearest first, up to the bucket or the root."""
        depth = self.path.count("/")
        return [Place(self.fs, self.path.rsplit("/", up)[0], self.url.rsplit("/", up)[0]) for up in range(1, depth + 1)]

    def holds(self, other: Place) -> bool:
        """Whether the other is this place, or lies in it."""
        return self.fs.protocol == other.fs.protocol and f"{other.path}/".startswith(f"{self.path.rstrip('/')}/")

    def exists(self) -> bool:
        self.fs.invalidate_cache(self.path)
        return bool(self.fs.exists(self.path))

    def is_file(self) -> bool:
        self.fs.invalidate_cache(self.path)
        return bool(self.fs.isfile(self.path))

    def files(self) -> list[str]:
        """The files in a folder, at any depth, as paths within it."""
        self.fs.invalidate_cache(self.path)
        inside = (path for path in self.fs.find(self.path) if path.startswith(f"{self.path}/"))
        return sorted(path.removeprefix(f"{self.path}/") for path in inside if not path.endswith("/"))

    def names(self) -> list[str]:
        """What a folder holds. Nothing if it does not exist."""
        self.fs.invalidate_cache(self.path)
        paths = self.fs.ls(self.path, detail=False) if self.fs.isdir(self.path) else []
        return sorted(path.rstrip("/").rsplit("/", 1)[-1] for path in paths)

    def read(self) -> bytes:
        content: bytes = self.fs.cat_file(self.path)
        return content

    def write(self, content: bytes) -> None:
        self.fs.makedirs(self.parents()[0].path or "/", exist_ok=True)
        self.fs.pipe_file(self.path, content)

    def copy_to(self, other: Place) -> None:
        self.fs.makedirs(other.parents()[0].path, exist_ok=True)
        self.fs.cp_file(self.path, other.path)

    def create(self, content: bytes, *, draft: Place) -> None:
        """Write a file that does not exist yet, so that a reader meets all of it or nothing."""
        if not self.is_local:
            self.fs.pipe_file(self.path, content, mode="create")
            return
        draft.write(content)
        try:
            os.link(draft.path, self.path)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOSPC, errno.EDQUOT):
                raise
            open(self.path, "xb").close()  # a mount without hard links, as those of object stores are
            os.replace(draft.path, self.path)
        finally:
            draft.unlink()

    def unlink(self) -> None:
        """Delete a file, if it is there."""
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path)

    def remove(self) -> None:
        """Delete a folder. fsspec's `rm` would take the path for a pattern."""
        self.fs.invalidate_cache(self.path)
        for folder, _, names in self.fs.walk(self.path, topdown=False):
            for name in names:
                Place(self.fs, f"{folder}/{name}", "").unlink()
            with suppress(OSError):  # object stores have no folders
                self.fs.rmdir(folder)


def has_work_folder(*, on_this_machine: bool) -> bool:
    return on_this_machine or options.current.work_dir is not None


def work_folder(*, on_this_machine: bool) -> Place:
    """A new folder that the driver and the workers share. It is deleted when the process or the job ends."""
    work_dir = options.current.work_dir
    if not has_work_folder(on_this_machine=on_this_machine):
        raise no_work_dir()
    if work_dir is None:
        folder = Place.of(tempfile.mkdtemp(prefix="distenc-"))
    else:
        folder = Place.of(work_dir) / f"distenc-{uuid.uuid4().hex}"
    _at_end.get()(_remove, folder, os.getpid())
    return folder


@contextmanager
def own_work_folders() -> Iterator[None]:
    """For a job, which keeps no lazy result, and may be one of many in a process."""
    with ExitStack() as stack:
        stack.callback(_at_end.reset, _at_end.set(stack.callback))
        yield


def no_work_dir() -> InvalidValueError:
    return InvalidValueError(
        f"The keys have more categories than broadcast_rows={options.current.broadcast_rows:,} allows (for training "
        "values in folds, each counts once in each fold), or too many late labels are waiting, so the cluster must "
        "keep them in files. Call distenc.set_options(work_dir=...) with a folder or URL that the driver and all "
        "workers can reach, or raise broadcast_rows."
    )


def _remove(folder: Place, owner: int) -> None:
    if os.getpid() == owner:  # a forked child inherits the exit handlers
        folder.remove()
