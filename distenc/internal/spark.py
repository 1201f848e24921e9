"""What a Spark ML stage or a job on Spark shares with the backend."""

from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import column
from distenc.backends.spark.files import escaped_url, spark_url
from distenc.backends.spark.runner import engine_of
from distenc.backends.spark.session import budget_of, is_connect, setting
from distenc.backends.spark.transfer import send

__all__ = [
    "Columns",
    "budget_of",
    "column",
    "engine_of",
    "escaped_url",
    "is_connect",
    "send",
    "setting",
    "spark_url",
]
