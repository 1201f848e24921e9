"""Fitted encoders and fronts, and the script that pickled them with each release.

    PYTHONPATH=<a checkout of the release> python make_pickles.py <its format> <folder>

Run it on the oldest supported libraries, because their pickles open on the newer ones, and not the other way round.
"""

import pickle
import sys
from pathlib import Path

import fsspec
import joblib
import numpy as np
import pandas as pd

import distenc
import distenc.sklearn
from distenc.compat import blazing, dowhy

ROWS = pd.DataFrame(
    {"k": list("aaabab"), "n": [1, 1, None, 2, 2, 1], "y": [1, 0, 1, 0, 0, 1], "t": [1, 2, 3, 4, 5, 6]}
).assign(answer=["yes", "no"] * 3, kind=[5, 7, 7, 5, 9, 9])
#: Its first 128 columns hold small whole numbers, which are fitted in tiles. The last one does not.
MATRIX = (np.arange(32 * 129) // 5 % 3).reshape(32, 129) * np.array([1.0] * 128 + [0.37])


def fitted(format_version):
    """By name, one of each kind of object that a release of this format could pickle."""
    ordered = distenc.CatBoostEncoder(["k", ("k", "n")], "answer", order_by="t", min_count=1)
    shuffled = distenc.CatBoostEncoder(["k"], "y", order_by=distenc.Shuffled("t", 3), smoothing=distenc.Sigmoid(2, 1))
    one_column = dowhy.CatBoostEncoder(p=2)
    one_column.fit(ROWS["k"].to_numpy(str), ROWS["y"].to_numpy())
    objects = {
        "ordered": ordered.fit(ROWS[:4]).partial_fit(ROWS[4:], "second"),
        "shuffled": shuffled.fit(ROWS),
        "folds": distenc.TargetEncoder(["k", "n"], "y", fold_by="t", folds=2, prefix="p_").fit(ROWS),
        "in-sample": distenc.MeanEncoder(["n"], "y", unseen="null", dtype="float32").fit(ROWS),
        "unfitted": distenc.MeanEncoder(["k"], "y"),
        "sklearn-ordered": distenc.sklearn.CatBoostEncoder(order_by="t", prior="mean").fit(ROWS[["k", "t"]], ROWS["y"]),
        "sklearn-folds": distenc.sklearn.TargetEncoder(cv=3).fit(ROWS[["k", "t"]], ROWS["y"]),
        "dowhy": one_column,
        "blazing": blazing.TargetEncoder_f64.fit(MATRIX, np.arange(32.0)),
        "large": _with_keys_in_files(format_version),
    }
    if format_version >= 2:
        cross = ("k", distenc.Binned("n", [1.5]))
        objects["timed"] = distenc.CatBoostEncoder(
            ["k", cross], ["answer", "kind"], order_by="t", label_delay=1, half_life=3, weight="t", prior="mean",
            outputs=["mean", "variance", "share"], parents={cross: "k"}, target_type={"kind": "multiclass"},
        ).fit(ROWS)  # fmt: skip
    if format_version >= 3:
        timing = {"order_by": "t", "half_life": [None, 3], "refresh": 2, "refresh_offset": 1}
        refreshed = distenc.CatBoostEncoder(["k"], "y", label_delay=9, prior=distenc.Visible(0.25), **timing)
        objects["refreshed"] = refreshed.partial_fit(ROWS, until=11)
        objects["counts"] = distenc.CountEncoder(["k", "n"], outputs=["count", "share"], **timing).fit(ROWS)
        objects["blazing-floats"] = blazing.TargetEncoder_f64.fit(MATRIX * 0.37, np.arange(32.0))
    if format_version >= 4:
        history = distenc.HistoryEncoder(["k"], "n", order_by="t", outputs=["ratio", "last", "since"])
        objects["set"] = distenc.FeatureSet([history, distenc.CountEncoder(["k"])]).fit(ROWS)
    for name in ("ordered", "folds"):  # scoring leaves cached values in an encoder
        objects[name].transform(ROWS.copy())
    return objects


def fitted_stages(spark):
    """A Spark ML estimator, and the model that it fits."""
    import distenc.spark

    order = distenc.Shuffled("t")
    estimator = distenc.spark.CatBoostEncoder(inputCols=["k"], outputCols=["out"], labelCol="y", orderCol=order)
    rows = spark.createDataFrame(ROWS[["k", "y", "t"]].to_numpy().tolist(), "k string, y long, t long")
    return estimator, estimator.fit(rows)


def copy_to_memory(format_version):
    """Put the saved model of this format where the pickle of the "large" encoder expects it. Returns that URL."""
    folder, url = Path(__file__).parent / f"format-{format_version}", f"memory://samples/format-{format_version}"
    for file in folder.rglob("*.*"):
        fsspec.filesystem("memory").pipe_file(f"{url}/{file.relative_to(folder).as_posix()}", file.read_bytes())
    return url


def _with_keys_in_files(format_version):
    with distenc.set_options(broadcast_rows=0):
        return distenc.load(copy_to_memory(format_version))


def main(format_version, folder):
    from pyspark.sql import SparkSession

    objects = fitted(format_version)
    (folder / f"encoders-{format_version}.pickle").write_bytes(pickle.dumps(objects))
    joblib.dump(objects, folder / f"encoders-{format_version}.joblib", compress=3)
    settings = {"spark.ui.enabled": "false", "spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1"}
    estimator, model = fitted_stages(SparkSession.builder.master("local[1]").config(map=settings).getOrCreate())
    (folder / f"spark-ml-{format_version}.pickle").write_bytes(pickle.dumps((estimator, model)))
    if not (folder / f"spark-ml-{format_version}").exists():
        model.save(str(folder / f"spark-ml-{format_version}"))


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]).resolve())
