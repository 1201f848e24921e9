"""The library's messages in the words of the command line, where a parameter is a flag."""

from __future__ import annotations

import re

from distenc.spec.parameters import PARAMETERS

_NAMES = [
    *PARAMETERS,
    *(
        "allow_empty",
        "batch_id",
        "broadcast_rows",
        "keep_batches",
        "keep_versions",
        "late_rows",
        "max_gap",
        "max_unseen",
    ),
    *(
        "output_format",
        "overwrite",
        "partition_by",
        "prune_below",
        "replace",
        "spark_plan",
        "time_zone",
        "until",
        "work_dir",
    ),
]
#: Names that no message uses as ordinary words, and that so always stand for the parameter.
_UNMISTAKABLE = "|".join(name for name in _NAMES if "_" in name or name == "refresh")
#: The others stand for it before a value, at the start of a message, and in `_PHRASES`.
_WORDS = "|".join(name for name in _NAMES if "_" not in name)

#: What no rule can reword, and its wording on the command line.
_PHRASES = {
    "Call distenc.set_options(work_dir=...)": "Pass --work-dir",
    "order_by=distenc.Shuffled('id')": "--shuffle-by id",
    "so fit_transform needs": "so --output needs",
    "Give fit_transform an id": "Give --output an id",
    " In Python, partial_fit accepts such rows.": "",
    "(partial_fit, or a store's update with late_rows='count')": "(drop --output, or pass --late-rows count)",
    "Read it with spark.read.format('delta'), and encode that frame": "Pass --engine spark",
    "Read it with spark.read.format('parquet'), and encode that frame": "Pass --engine spark",
    "cast them to floats": "declare them float in --key-types",
    "Encode it with a version of the model from before it": "Run distenc rollback to before it",
    "neither the row order nor Shuffled": "neither the row order nor --shuffle-by",
    "Among several targets, give it as a dict by target": "Among several targets, write --positive TARGET=CLASS",
    "Take 'mean' or 'visible'": "Pass --prior mean or --prior visible",
    "'visible' or a Visible": "'visible' or 'visible(P)'",
    "Visible's fallback": "The number in --prior 'visible(P)'",
    "give an encoder that one as positive": "pass that one as --positive",
    "give an encoder the one that counts as 1 as positive": "pass the one that counts as 1 as --positive",
    "Drop the output": "Drop --output",
    "Give the model a folder": "Give --model a folder",
    "roll back to that": "run distenc rollback",
    "Write it as Parquet": "Give --output a name that ends in .parquet, and drop any --output-format csv",
    "Drop that parameter": "Drop --positive",
    "Set it to 'auto'": "Pass --spark-plan auto",
    "a number, a Sigmoid or 'auto'": "a number, 'sigmoid(MIDPOINT,WIDTH)' or 'auto'",
    "a number, a timedelta, or": "a number, or",
    "Binned's edges": "--bins' edges",
    "Binned takes": "--bins takes",
    "In suggest_crosses, top": "--crosses",
    "In suggest_crosses,": "With --crosses,",
    "in classes": "in --classes",
    "in columns": "in --columns",
    "out of columns": "out of --columns",
    "as smoothing": "as --smoothing",
    "set a prefix": "pass --prefix",
    "beside names": "--beside names",
    "Give a learner": "Give --learner",
    "Each of outputs": "Each of --outputs",
}

_PARTS = re.compile(
    "|".join(
        [
            rf"(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})",
            r"""name it as distenc\.AsText\(['"]?(?P<text_column>.*?)['"]?\)(?=\.)""",
            r"""cast it to dates \(in Files, types=\{['"]?(?P<date_column>.*?)['"]?: '(?P<date_type>\w+)'\}\)""",
            r"Read it with spark\.read\.format\('(?P<table_format>\w+)'\), and encode that frame",
            rf"(?<![\w-])(?P<assigned>{_UNMISTAKABLE}|{_WORDS})=(?:'(?P<word>\w+)'|(?P<switch>True)|(?=\d))",
            r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""",  # the user's own text
            rf"(?P<named>(?<![\w-])(?:{_UNMISTAKABLE})\b|^(?:{_WORDS})\b)",
        ]
    )
)


def flag(name: str) -> str:
    """How the command line writes a parameter's name."""
    return "INPUT" if name == "input" else f"--{name.replace('_', '-')}"


def with_flags(message: str) -> str:
    """The message with ``--target-type multiclass`` for ``target_type='multiclass'``, and so on."""
    return _PARTS.sub(_reworded, message)


def _reworded(part: re.Match[str]) -> str:
    if part["phrase"]:
        return _PHRASES[part["phrase"]]
    if part["text_column"] is not None:
        return f"pass --key-types {part['text_column']}=text"
    if part["date_column"] is not None:
        return f"pass --key-types {part['date_column']}={part['date_type']}"
    if part["table_format"]:
        return f"Read that folder with --engine spark --format {part['table_format']}, and choose rows with --where"
    if part["assigned"]:
        return flag(part["assigned"]) if part["switch"] else f"{flag(part['assigned'])} {part['word'] or ''}"
    return flag(part["named"]) if part["named"] else part[0]
