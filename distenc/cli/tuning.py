"""`tune`: a search from a job's flags, its tables as text, and its best encoder as a config for `fit`."""

from __future__ import annotations

import pkgutil
from typing import Any

import pandas as pd
import tomli_w

from distenc import internal, options
from distenc.cli.encoder_flags import new_encoder
from distenc.cli.path_input import PathInput
from distenc.cli.settings import Settings
from distenc.errors import InvalidValueError
from distenc.internal import Encoder
from distenc.spec.keys import Binned, Key, checked_key, column_of
from distenc.spec.parameters import PARAMETERS
from distenc.storage import work_folders
from distenc.storage.places import Place
from distenc.store.descriptions import as_typed, for_json, settings_of
from distenc.store.runs import check_apart
from distenc.tuning.results import TuningResult
from distenc.tuning.search import tune

#: The settings of a config that describe its encoder. The best one's take their place.
_OF_THE_ENCODER = {*PARAMETERS, "encoder", "encoders", "shuffle_by", "bins", "crosses"}


def run(settings: Settings, path: str, learner_name: str | None, beside: list[str], config: dict[str, Any]) -> str:
    """Run the command, and return what it prints. `config` has the settings of any --config, which the file keeps."""
    check_apart({"--output": path, "INPUT": settings.input})
    file = Place.of(path)
    if file.exists() and not settings.overwrite:
        raise InvalidValueError(f"--output {path!r} exists. Pass --overwrite to replace it, or choose another.")
    learner = None if learner_name is None else _learner(learner_name)
    encoder = new_encoder(settings.encoder_flags)
    with (
        options.for_this_thread(settings.options),
        work_folders.removed_afterwards(),
        PathInput("tune", settings, beside).opened(encoder, None) as frame,
    ):
        result = tune(encoder, frame, learner=learner, beside=beside, progress=not settings.quiet)
    if result.best is None:
        raise InvalidValueError(f"No setting beats no encoding, so nothing was written. {_least_loss(result)}")
    kept = {name: value for name, value in config.items() if name.replace("-", "_") not in _OF_THE_ENCODER}
    if settings.key_types:
        kept = {name: value for name, value in kept.items() if name != "key-types"} | {"key_types": settings.key_types}
    file.write(tomli_w.dumps(kept | as_config(result.best)).encode())
    return f"{_tables(result)}\n\nWrote {path!r}. Fit with: distenc fit INPUT --model DIR --config {path}"


def as_config(encoder: Encoder) -> dict[str, Any]:
    """The settings of a config that give an encoder or a `FeatureSet`. Those that have their default are left out."""
    if not isinstance(encoder, internal.SingleEncoder):
        return {"encoders": list(map(as_config, internal.singles_of(encoder)))}
    recipe = internal.recipe_of(encoder)
    given = settings_of(encoder) | {"prior": getattr(encoder, "prior", None)}
    defaults = {name: parameter.defaults.get(recipe.encoder) for name, parameter in PARAMETERS.items()}
    config = for_json({name: value for name, value in given.items() if value != defaults.get(name)})
    config["columns"] = list(map(_key_in_config, recipe.keys))
    if bins := {member.name: _bins_in_config(member) for member in recipe.members if isinstance(member, Binned)}:
        config["bins"] = bins
    if isinstance(given.get("smoothing"), dict):
        config["smoothing"] = for_json([recipe.smoothing_of(position, 0) for position in range(len(recipe.keys))])
    if isinstance(config.get("half_life"), list):
        config["half_life"] = ["none" if half_life is None else half_life for half_life in config["half_life"]]
    if parents := given.get("parents"):
        config["parents"] = {_joined(child): _joined(parent) for child, parent in parents.items()}
    return config


def _learner(name: str) -> Any:
    """An estimator with its default settings, by the dotted name of its class."""
    try:
        return pkgutil.resolve_name(name)()
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InvalidValueError(
            f"--learner {name!r} cannot be made ({error}). Name an installed class, such as lightgbm.LGBMRegressor."
        ) from error


def _key_in_config(key: Key) -> str | list[str]:
    names = list(map(column_of, key))
    return names[0] if len(names) == 1 and "+" not in names[0] else names


def _joined(key: Any) -> str:
    return "+".join(map(column_of, checked_key("parents", key)))


def _bins_in_config(binned: Binned) -> str | list[float]:
    return f"quantiles({binned.quantiles})" if binned.quantiles else list(binned.edges)


def _least_loss(result: TuningResult) -> str:
    return f"The least loss was {result.table['loss'].min():.5g}, and {result.loss_without_encoding:.5g} without any."


def _tables(result: TuningResult) -> str:
    """For each key and half-life, the best smoothing. Then any trials of a learner."""
    table = result.table.assign(
        key=[as_typed(checked_key("key", key)) for key in result.table["key"]],
        half_life=["none" if half_life is None else str(half_life) for half_life in result.table["half_life"]],
    )
    groups = [name for name in ("encoder", "key", "half_life") if name in table]
    best_rows = table.loc[table.groupby(groups, sort=False)["loss"].idxmin()]
    return "\n\n".join(_as_text(shown) for shown in (best_rows, result.trials) if shown is not None)


def _as_text(table: pd.DataFrame) -> str:
    formats = {
        "smoothing": "{:g}".format,
        "loss": "{:.5g}".format,
        "gain": "{:.2%}".format,
        "tree_gain": "{:.2%}".format,
    }
    marked = table.assign(chosen=table["chosen"].map({True: "yes", False: ""}))
    return str(marked.to_string(index=False, formatters=formats, na_rep=""))
