"""A store that behaves as HDFS does through fsspec, on a local folder."""

import errno
import os

import fsspec
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import LocalFileSystem


class LikeHdfs(ArrowFSWrapper):
    """fsspec's own wrapper of Arrow, whose `rmdir` is recursive, with the error that libhdfs has for a missing file."""

    def __init__(self, **options):
        super().__init__(LocalFileSystem(), **options)

    def rm_file(self, path):
        if not self.exists(path):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        super().rm_file(path)


fsspec.register_implementation("likehdfs", LikeHdfs, clobber=True)
