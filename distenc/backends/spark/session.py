"""What kind of session this is, and its settings."""

from __future__ import annotations

from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from distenc.storage.budget import Budget


def is_connect(session: SparkSession) -> bool:
    """Whether the session talks to a server through Spark Connect."""
    return type(session).__module__.startswith("pyspark.sql.connect")


def setting(session: SparkSession, name: str) -> str | None:
    """A setting's value, or None if it has none or is hidden. Serverless raises for most, even given a default."""
    try:
        return session.conf.get(name, None)
    except PySparkException:
        return None


def on_this_machine(session: SparkSession) -> bool:
    """Whether the executors run here. A Connect server may be anywhere, whatever its master."""
    return not is_connect(session) and (setting(session, "spark.master") or "").startswith("local")


def budget_of(session: SparkSession) -> Budget:
    """The budget that the options set, for a job in this session."""
    return Budget.current(on_this_machine=on_this_machine(session))


def jvm_of(session: Any) -> Any:
    """The driver's JVM, or None if this process may not call it."""
    try:
        return None if is_connect(session) or not session._jvm.java.lang.Runtime.getRuntime() else session._jvm
    except Exception:  # a shared cluster admits only listed methods
        return None
