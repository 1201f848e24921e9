"""A job's INPUT as a run of the store reads it: found when it is asked for, and opened on the job's engine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from distenc import internal
from distenc.cli import console, engines, inputs
from distenc.cli.encoder_flags import check_agreement, declare_text
from distenc.cli.needs import Needs
from distenc.cli.origins import origin_of
from distenc.cli.settings import Settings
from distenc.datafiles.outputs import Output
from distenc.datafiles.sources import Source
from distenc.encoders.crosses import suggest_crosses
from distenc.internal import Encoder
from distenc.store.inputs import Input, Origin


class PathInput(Input):
    """The files or the table that INPUT names."""

    def __init__(self, command: str, settings: Settings) -> None:
        self._command = command
        self._settings = settings
        self.shown = repr(settings.input)

    @cached_property
    def origin(self) -> Origin:
        return origin_of(self._source, self._settings)

    @contextmanager
    def opened(self, encoder: Encoder, output: Output | None) -> Iterator[Any]:
        """Apply the job's flags to the encoder, start the engine, and give the frame."""
        settings = self._settings
        if self._command != "fit":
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
            if self._command == "fit" and (top := settings.encoder_flags.get("crosses")):
                with console.step("Choosing crosses", quiet=settings.quiet):
                    _add_crosses(encoder, frame, top)
            yield frame

    @cached_property
    def _source(self) -> Source:
        """Its files, or its table's version, which are fixed for the whole job."""
        return inputs.locate(self._settings)

    def _needs(self, encoder: Encoder, output: Output | None) -> Needs:
        model = None if self._command == "fit" else internal.model_of(encoder)
        needs = Needs(internal.recipe_of(encoder), model, is_fitting=self._command != "transform")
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
