"""Where an output keeps its *lineage*: a JSON object that says which model and which input it came from.

a folder         its notes, which `folder_notes` describes
a Parquet file   the entry distenc.lineage of its footer
a CSV file       a hidden file beside it, since CSV has no room for it
a Delta table    a file for each batch, under _distenc_lineage. A commit's own notes expire with the log
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

from distenc.datafiles import folder_notes, footers, listing
from distenc.storage.places import Place

Lineage = dict[str, Any]

_IN_TABLE = "_distenc_lineage"


def content_of(lineage: Lineage) -> bytes:
    return f"{json.dumps(lineage, indent=1)}\n".encode()


def beside(file: Place) -> Place:
    """The file that holds the lineage of a CSV file."""
    return file.parents()[0] / f".{file.name}.lineage"


def of_batch(table: Place, batch_id: str | None) -> Place:
    """The file that holds the lineage of one batch's rows in a Delta table."""
    return table / _IN_TABLE / f"{hashlib.sha256(json.dumps(batch_id).encode()).hexdigest()[:32]}.json"


def write_for_batch(table: Place, batch_id: str | None, lineage: Lineage) -> None:
    """Record the lineage of one batch's rows in a Delta table. Without a batch, they are all of its rows."""
    if batch_id is None:
        (table / _IN_TABLE).remove()
    file = of_batch(table, batch_id)
    file.overwrite(content_of(lineage), draft=file.new_draft())


def read(output: Place) -> list[Lineage]:
    """The lineage of an output, or of each batch in a Delta table, oldest first. It is empty if there is none."""
    if output.is_file():
        if beside(output).exists():
            contents = [beside(output).read()]
        elif listing.format_of(output.name) == "parquet" and output.first_bytes(4) == b"PAR1":
            contents = [footers.read(output).metadata.get(folder_notes.LINEAGE_ENTRY, b"")]
        else:
            contents = []
    elif (folder := output / _IN_TABLE).exists():
        contents = [(folder / name).read() for name in folder.names() if name.endswith(".json")]
    else:
        contents = [folder_notes.lineage_of(output)]
    return sorted((json.loads(content) for content in contents if content), key=lambda lineage: lineage["written"])
