"""Feature sets for the sample tables, and their values by each encoder's own definition."""

import numpy as np

import distenc
from tests.support import histories, oracle

KEYS = ["user", ("city", "shop")]


def timed(**schedule):
    """Late labels, fading counts and a history, which share some keys."""
    order = {"order_by": "t", **schedule}
    return distenc.FeatureSet(
        [
            distenc.CountEncoder(["shop", "user"], half_life=[None, 5], **order),
            distenc.CatBoostEncoder(KEYS, "y", label_time="known", outputs=["mean", "count"], **order),
            distenc.HistoryEncoder(KEYS[::-1], "age", outputs=["ratio", "since"], **order),
            distenc.CatBoostEncoder(["user"], "answer", prior=0.5, prefix="p_", **order),
        ]
    )


def mixed(fold_by="row"):
    """Every visibility, and nothing that Spark's SQL plan lacks."""
    return distenc.FeatureSet(
        [
            distenc.TargetEncoder(KEYS, "y", fold_by=fold_by, prefix="folds_"),
            distenc.CountEncoder(KEYS),
            distenc.CatBoostEncoder(KEYS, "kind", order_by="t", target_type="multiclass"),
            distenc.TargetEncoder(["user"], "flag", fold_column="day"),
        ]
    )


def unordered():
    return distenc.FeatureSet([distenc.TargetEncoder(KEYS, "y", fold_by="row"), distenc.CountEncoder(KEYS)])


SETS = {"timed": timed, "refreshed": lambda: timed(refresh=6, refresh_offset=1), "mixed": mixed, "unordered": unordered}


def training_values(features, data):
    return np.concatenate([_definition(one).training_values(one, data) for one in features.encoders])


def scoring_values(features, fitted_data, data, until=None):
    return np.concatenate([_definition(one).scoring_values(one, fitted_data, data, until) for one in features.encoders])


def _definition(encoder):
    return histories if isinstance(encoder, distenc.HistoryEncoder) else oracle
