"""A job's INPUT as a run of the store reads it: found when it is asked for, and opened on the job's engine."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from distenc import internal
from distenc.cli import console, engines, inputs
from distenc.cli.encoder_flags import by_encoder, check_agreement, declare_text
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.datafiles.footers import PinnedFile
from distenc.datafiles.outputs import Output
from distenc.datafiles.sources import Source
from distenc.encoders.crosses import suggest_crosses
from distenc.errors import DistencError
from distenc.internal import Encoder
from distenc.storage.places import Place
from distenc.store.inputs import Input, Origin

#: The settings that decide which rows an input gives.
_READING = (
    *("format", "where", "read_option", "key_types", "null_values"),
    *("delimiter", "decimal", "thousands", "date_format", "encoding", "header"),
)


class PathInput(Input):
    """The files or the table that INPUT names."""

    def __init__(self, command: str, settings: Settings, beside: Sequence[str] = ()) -> None:
        """`beside` has further columns that the command reads."""
        self._beside = tuple(beside)
        self._command = command
        self._settings = settings
        #: Whether the encoder comes from the flags, and not from a saved model.
        self._is_new = command in ("fit", "tune")
        self.shown = repr(settings.input)

    @cached_property
    def origin(self) -> Origin:
        return _origin_of(self._source, self._settings)

    @contextmanager
    def opened(self, encoder: Encoder, output: Output | None) -> Iterator[Any]:
        """Apply the job's flags to the encoder, start the engine, and give the frame."""
        settings = self._settings
        if not self._is_new:
            check_agreement(settings.encoder_flags, encoder)
        declare_text(encoder, settings.key_types)
        source = self._source
        if output:
            output.has_guessed_types = source.format == "csv" or "float" in settings.key_types.values()
        with ExitStack() as stack:
            with console.step(f"Starting {settings.engine}", quiet=settings.quiet):
                engine = stack.enter_context(engines.started(settings))
            with console.step("Reading", quiet=settings.quiet):
                frame = engine.read(source, self._needs(encoder, output))
            if self._is_new:
                for flags, single in zip(by_encoder(settings.encoder_flags), internal.singles_of(encoder), strict=True):
                    if top := flags.get("crosses"):
                        with console.step("Choosing crosses", quiet=settings.quiet):
                            _add_crosses(single, frame, top)
            yield frame

    @cached_property
    def _source(self) -> Source:
        """Its files, or its table's version, which are fixed for the whole job."""
        return inputs.locate(self._settings)

    def _needs(self, encoder: Encoder, output: Output | None) -> Needs:
        model = None if self._is_new else internal.model_of(encoder)
        recipes = replace(internal.recipes_of(encoder), beside=self._beside)
        needs = Needs(recipes, model, is_fitting=self._command != "transform")
        if output is None:
            return needs
        return replace(
            needs,
            output_format=output.format,
            beside_output=output.scratch,
            partition_by=self._settings.partition_by or (),
            output_types={field.name: field.type for field in output.held_types()},
        )


def _add_crosses(encoder: Any, frame: Any, top: int) -> None:
    encoder.columns += suggest_crosses(frame, encoder.columns, encoder.target, top=top, target_type=encoder.target_type)


def _origin_of(source: Source, settings: Settings) -> Origin:
    """What is known of a job's input without reading a row."""
    facts: dict[str, Any] = {
        "path": source.place.url if source.place else settings.input,
        "format": source.format,
        "table_version": source.delta.version if source.delta else None,
        "files": None,
        "where": list(settings.where),
    }
    identity: Any = None
    files: list[Any] = []
    if source.place and source.files:
        with ThreadPoolExecutor() as pool:
            pinned_files = list(pool.map(PinnedFile.of, source.files))
        identity = facts["files"] = [_file_facts(source.place, file) for file in pinned_files]
        files = [[file.place.resolved().url, *file.stamp] for file in pinned_files]
    elif source.delta and source.delta.version is not None:
        identity = source.delta.version
        with suppress(DistencError):  # unlike the version, a partition's files outlast commits to other partitions
            identity = files = [file.url for file in source.delta.snapshot.files]
    if identity is None:
        return Origin(facts, None)
    reading = [getattr(settings, name) for name in _READING]
    reading += [settings.time_zone] if settings.time_zone else []  # stored signatures are without it
    file_hashes = frozenset(_hashed([file, settings.where])[:16] for file in files)
    return Origin(facts, _hashed([facts["path"], identity, reading])[:32], file_hashes)


def _hashed(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _file_facts(root: Place, file: PinnedFile) -> dict[str, Any]:
    size, stamp = file.stamp
    name = file.place.path.removeprefix(root.path).lstrip("/") or root.name
    return {"name": name, "bytes": int(size), "stamp": stamp}
