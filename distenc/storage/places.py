"""Places in any fsspec store, and the few operations on them that must be safe on all stores."""

from __future__ import annotations

import errno
import inspect
import io
import os
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from glob import has_magic
from importlib import import_module
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from distenc import errors
from distenc.errors import InvalidValueError

#: Stores in which a file appears only once it is whole.
_ATOMIC_STORES = {"s3", "gs", "gcs", "abfs", "memory"}
#: Stores that have buckets, and no folders in them.
_OBJECT_STORES = _ATOMIC_STORES - {"memory"}
_DRAFT_SUFFIX = ".draft"
#: Fewer files are deleted as quickly one by one.
_FEWEST_FILES_IN_BULK = 3
#: A scheme with one slash after it, which fsspec takes for a local folder. A single letter is a Windows drive.
_ONE_SLASH = re.compile(r"([A-Za-z][A-Za-z0-9+-]+):(/(?!/).*)", re.DOTALL)
#: The first releases that create a file on S3 exclusively. Older ones may silently overwrite it.
_EXCLUSIVE_ON_S3 = {"fsspec": (2024, 12), "s3fs": (2024, 12), "botocore": (1, 35, 21)}
#: How Hadoop ends the name of an empty object that stands for a folder.
FOLDER_MARKER = "_$folder$"


@dataclass(frozen=True)
class Place:
    """A file or a folder in some store."""

    #: The store, as an fsspec file system.
    fs: Any
    path: str
    #: The place with its scheme, and its host as the user wrote it.
    url: str
    #: The `WorkFolder` that it lies in, if any, which is not deleted while this place is referred to.
    owner: Any = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> Place:
        """The place that a user's local path or URL names."""
        from fsspec.core import url_to_fs
        from fsspec.implementations.local import LocalFileSystem

        url = _for_fsspec(os.fspath(path))
        try:
            fs, inner = url_to_fs(url)
        except (ValueError, TypeError, KeyError) as error:  # an unknown scheme, or a store that needs more
            raise InvalidValueError(f"The path {url!r} cannot be used: {error}. Check its scheme.") from error
        return cls(fs, inner, file_url(inner) if isinstance(fs, LocalFileSystem) else url.rstrip("/"))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in a task owns nothing: only the process that made a work folder deletes it."""
        return Place, (self.fs, self.path, self.url)

    def __truediv__(self, name: str) -> Place:
        return replace(self, path=f"{self.path}/{name}", url=f"{self.url}/{name}")

    @property
    def name(self) -> str:
        return self.path.rsplit("/", 1)[-1]

    @property
    def is_local(self) -> bool:
        return self.url.startswith("file://")

    def resolved(self) -> Place:
        """The place that any links on the local disk lead to."""
        return Place.of(os.path.realpath(self.path)) if self.is_local else self

    def parents(self) -> list[Place]:
        """The folders above it, nearest first, up to the bucket or the root."""
        depth = self.path.count("/")
        return [Place(self.fs, self.path.rsplit("/", up)[0], self.url.rsplit("/", up)[0]) for up in range(1, depth + 1)]

    def holds(self, other: Place) -> bool:
        """Whether the other is this place, or lies in it."""
        return self.fs.protocol == other.fs.protocol and f"{other.path}/".startswith(f"{self.path.rstrip('/')}/")

    def overlaps(self, other: Place) -> bool:
        """Whether either of the two holds the other."""
        return self.holds(other) or other.holds(self)

    def exists(self) -> bool:
        self.fs.invalidate_cache(self.path)
        return bool(self.fs.exists(self.path))

    def is_file(self) -> bool:
        self.fs.invalidate_cache(self.path)
        return bool(self.fs.isfile(self.path))

    def files(self) -> list[str]:
        """The files in a folder, at any depth, as paths within it.

        An object store's stand-ins for a folder are no files: ``day=1/``, ``day=1_$folder$``, or just ``day=1``.
        """
        self.fs.invalidate_cache(self.path)
        inside = (path for path in self.fs.find(self.path) if path.startswith(f"{self.path}/"))
        paths = [
            PurePosixPath(path[len(self.path) + 1 :]) for path in inside if not path.endswith(("/", FOLDER_MARKER))
        ]
        folders = {folder for parent in {path.parent for path in paths} for folder in (parent, *parent.parents)}
        return sorted(str(path) for path in paths if path not in folders)

    def names(self) -> list[str]:
        """The names of the files and folders in a folder. It has none if it does not exist."""
        self.fs.invalidate_cache(self.path)
        paths = self.fs.ls(self.path, detail=False) if self.fs.isdir(self.path) else []
        return sorted(path.rstrip("/").rsplit("/", 1)[-1] for path in paths)

    def read(self) -> bytes:
        content: bytes = self.fs.cat_file(self.path)
        return content

    def read_expected(self, start: int = 0, stop: int | None = None) -> bytes:
        """All or some bytes of a file that a fit or a task has written. If it is gone, the error says what to check."""
        try:
            return self.read() if stop is None else self._read_range(start, stop)
        except FileNotFoundError as error:
            raise errors.lost_file(f"The file {self.url!r}") from error

    def opened_expected(self, start: int, stop: int) -> BinaryIO:
        """A file that a fit or a task has written, open at `start`. It can be read at least to `stop`."""
        if not self.is_local:
            return io.BytesIO(self.read_expected(start, stop))
        try:
            file = open(self.path, "rb")  # noqa: SIM115  the caller closes it
        except FileNotFoundError as error:
            raise errors.lost_file(f"The file {self.url!r}") from error
        file.seek(start)
        return file

    def first_bytes(self, count: int) -> bytes:
        """Up to this number of bytes from the start of a file. It may be empty, and S3 refuses a range of that."""
        return self._read_opened(0, count)

    def _read_range(self, start: int, stop: int) -> bytes:
        if self._protocols & _OBJECT_STORES:  # opening the file would be a request of its own
            return bytes(self.fs.cat_file(self.path, start=start, end=stop))
        return self._read_opened(start, stop)

    def _read_opened(self, start: int, stop: int) -> bytes:
        with self.fs.open(self.path, block_size=4096) as file:  # on HDFS, `cat_file` cannot read a range from 0
            if start:
                file.seek(start)
            return bytes(file.read(stop - start))

    def write(self, content: bytes) -> None:
        """Write a file, and make the folders above it."""
        self.make_folders_above()
        self.fs.pipe_file(self.path, content)

    def opened_for_writing(self, compression: str | None = None) -> Any:
        """A new file, open for writing. The folders above it are made."""
        self.make_folders_above()
        return self.fs.open(self.path, "wb", compression=compression)

    def make_folders_above(self) -> None:
        """Make the folders that it lies in, where the store has any. A bucket is never made."""
        if self._protocols & _OBJECT_STORES:
            self.check_bucket()
        else:
            self.fs.makedirs(self.parents()[0].path or "/", exist_ok=True)

    def check_bucket(self) -> None:
        """Refuse a place in a bucket that does not exist. Some stores would make it at the first write."""
        if self._protocols & _OBJECT_STORES:
            _check_bucket(self.fs, self.path.partition("/")[0])

    def write_from_task(self, content: bytes) -> None:
        """Write a file that another attempt of the same task may be writing too, or that may be read already.

        An engine kills the slower of two attempts at any moment, so neither may write under the final name.
        """
        if self._protocols & _ATOMIC_STORES:
            self.write(content)
            return
        draft = self.new_draft()
        draft.write(content)
        try:
            if self.is_local:
                os.replace(draft.path, self.path)
            elif self.exists():  # HDFS would delete it first, under any reader
                draft.unlink()
            else:
                self.fs.mv(draft.path, self.path)
        except OSError:
            draft.unlink()
            if not self.exists():
                raise

    def new_draft(self) -> Place:
        """A hidden name beside a file, under which one attempt of a task can write it."""
        return self.parents()[0] / f".{uuid.uuid4().hex}{_DRAFT_SUFFIX}"

    def remove_drafts(self) -> None:
        """Delete the drafts that killed attempts have left in a folder."""
        for name in self.files():
            if name.endswith(_DRAFT_SUFFIX):
                (self / name).unlink()

    def copy_to(self, other: Place) -> None:
        other.make_folders_above()
        self.fs.cp_file(self.path, other.path)

    def create(self, content: bytes, *, draft: Place) -> None:
        """Write a file that does not exist yet, so that a reader meets all of it or nothing."""
        if not self.is_local:
            self.check_bucket()
            self._create_in_store(content)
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

    def overwrite(self, content: bytes, *, draft: Place) -> None:
        """Replace a file, so that a reader meets the old content or the new. The draft is used on a local disk."""
        if self.is_local:
            draft.write(content)
            os.replace(draft.path, self.path)
        else:
            self.write(content)

    def unlink(self) -> None:
        """Delete a file, if it is there."""
        try:
            self.fs.rm_file(self.path)
        except OSError:  # for a missing file, HDFS raises EIO
            if self.exists():
                raise

    def remove(self) -> None:
        """Delete a folder. fsspec's `rm` would take the path for a pattern."""
        self.fs.invalidate_cache(self.path)
        if self._protocols & _OBJECT_STORES:
            self._remove_in_bulk()
        for folder, _, names in self.fs.walk(self.path, topdown=False):
            for name in names:
                Place(self.fs, f"{folder}/{name}", "").unlink()
            with suppress(OSError):  # object stores have no folders
                self.fs.rmdir(folder)

    def _remove_in_bulk(self) -> None:
        """Try to delete a folder's files by a request for hundreds. A store may pass over some without an error."""
        with suppress(OSError):
            found = self.fs.find(self.path)
            paths = [path for path in found if path.startswith(f"{self.path}/") and not has_magic(path)]
            if len(paths) >= _FEWEST_FILES_IN_BULK:
                self.fs.rm(paths)
        self.fs.invalidate_cache(self.path)

    def remove_if_empty(self) -> None:
        """Delete a folder that holds nothing. On HDFS, `rmdir` would delete whatever it holds."""
        with suppress(OSError):
            if not self.names():
                self.fs.rmdir(self.path)

    @property
    def _protocols(self) -> set[str]:
        return {self.fs.protocol} if isinstance(self.fs.protocol, str) else set(self.fs.protocol)

    def _create_in_store(self, content: bytes) -> None:
        """`create` in a store that is not local. It is exclusive only where the store and its client can make it so."""
        from fsspec import AbstractFileSystem

        has_exclusive_mode = "mode" in inspect.signature(AbstractFileSystem.pipe_file).parameters  # from 2024.12 on
        if "s3" in self._protocols and any(_release_of(name) < first for name, first in _EXCLUSIVE_ON_S3.items()):
            raise InvalidValueError(
                f"This s3fs or botocore cannot create {self.url!r} exclusively, so two updates at once could lose a "
                "batch. Install distenc[s3], which has 's3fs>=2024.12' and 'botocore>=1.35.21'."
            )
        if has_exclusive_mode:
            self.fs.pipe_file(self.path, content, mode="create")
        elif self.exists():
            raise FileExistsError(self.url)
        else:
            self.fs.pipe_file(self.path, content)


@cache
def _check_bucket(fs: Any, bucket: str) -> None:
    try:
        fs.info(bucket)
    except FileNotFoundError:
        raise InvalidValueError(f"There is no bucket {bucket!r}. Check its name, or create it.") from None
    except OSError:
        pass  # a user may be allowed to write under some prefix, and not to look at the bucket


def file_url(path: str) -> str:
    """The URL of an absolute local path with forward slashes. One on a Windows drive becomes ``file:///C:/…``."""
    return f"file://{path}" if path.startswith("/") else f"file:///{path}"


def is_on_databricks() -> bool:
    """Whether this process runs on Databricks, which mounts its storage at /Volumes and /dbfs."""
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def _for_fsspec(path: str) -> str:
    """A path in a form that fsspec understands. Databricks writes some with a single slash."""
    if in_dbfs := re.fullmatch(r"dbfs:(?:/|///)(?!/)(.*)", path, re.DOTALL):
        if is_on_databricks():
            return f"/{in_dbfs[1]}" if in_dbfs[1].startswith("Volumes/") else f"/dbfs/{in_dbfs[1]}"
        if not path.startswith("dbfs:///"):  # with three slashes, fsspec reaches it through Databricks' REST API
            raise _refused(path, "can only be reached on Databricks. Run this there, or give a URL such as 's3://…'")
    if not (parts := _ONE_SLASH.fullmatch(path)):
        return path
    scheme, rest = parts.groups()
    if scheme == "file":
        return f"file://{rest}"
    remedy = f"Write {f'{scheme}:/{rest}'!r} as text or, if it names no host or bucket, {f'{scheme}://{rest}'!r}"
    raise _refused(path, f"has one slash after its scheme, as pathlib.Path leaves it. {remedy}")


def _refused(path: str, cause: str) -> InvalidValueError:
    return InvalidValueError(f"The path {path!r} {cause}. For a local folder of this name, write {f'./{path}'!r}.")


def _release_of(package: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", import_module(package).__version__)))
