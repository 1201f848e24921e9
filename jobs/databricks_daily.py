# Databricks notebook source
# MAGIC %md
# MAGIC Adds one day of a table to a model, and writes that day's training values. A retry or a repair run is safe:
# MAGIC the day is the batch id, and the model is saved last. Install distenc's wheel on the cluster first.
# MAGIC
# MAGIC | Job parameter | Example |
# MAGIC |---|---|
# MAGIC | `table` | `main.ads.events`, with a column `day` |
# MAGIC | `day` | `2025-03-01`. Pass it in: a day taken from the clock would change at a retry after midnight |
# MAGIC | `folder` | `/dbfs/encoders/ads` or a URL. Spark and Python must both reach it, and it holds `job.toml` |
# MAGIC | `version` | The Delta version to read, so that every pass meets the same rows. Empty for other tables |

# COMMAND ----------

from datetime import date

from databricks.sdk.runtime import dbutils

from distenc.cli import main

table, folder, version = (dbutils.widgets.get(name) for name in ("table", "folder", "version"))
day = date.fromisoformat(dbutils.widgets.get("day"))  # only a date may go into the condition below

main(
    [
        *("update", table, "--engine", "spark", "--format", "table", "--where", f"day = '{day}'"),
        *(("--read-option", f"versionAsOf={version}") if version else ()),
        *("--config", f"{folder}/job.toml", "--model", f"{folder}/model", "--work-dir", f"{folder}/work"),
        *("--batch-id", f"{day}", "--output", f"{folder}/train/{day}", "--report", f"{folder}/reports/{day}.json"),
    ]
)
