"""The nightly job as a DAG for Airflow 3. Each run adds the day before it to the model, and may be retried or cleared.

The variable `lake` names a folder that holds events/day=YYYY-MM-DD, and the model of a first `ModelStore.fit`.
"""

from __future__ import annotations

import datetime

from airflow.sdk import Variable, dag, get_current_context, task


@task(depends_on_past=True, retries=3)
def add_day() -> int | None:
    """Add a day's events to the model, and write their training values. Returns the model's version."""
    import distenc  # Airflow parses this file often, and need not load the library for that

    lake = Variable.get("lake")
    day = get_current_context()["logical_date"].date() - datetime.timedelta(days=1)
    events = distenc.Files(f"{lake}/events/day={day}")
    return distenc.ModelStore(f"{lake}/model").update(events, day, output=f"{lake}/train/day={day}").version


@dag(schedule="30 2 * * *", start_date=datetime.datetime(2025, 3, 2), catchup=True, max_active_runs=1)
def nightly_encoding() -> None:
    """The days run in order, since a day gets training values only while no later one is in the model."""
    add_day()


nightly_encoding()
