"""What a Spark ML stage or a job on Spark shares with the backend."""

from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import column
from distenc.backends.spark.files import escaped_url, spark_url
from distenc.backends.spark.for_files import SparkEngine as FilesOnSpark
from distenc.backends.spark.session import budget_of, is_connect, setting
from distenc.backends.spark.transfer import send

__all__ = [
    "Columns",
    "FilesOnSpark",
    "budget_of",
    "column",
    "escaped_url",
    "is_connect",
    "send",
    "setting",
    "spark_url",
]
