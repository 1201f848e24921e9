"""Spark, classic and Connect. Values come from the DataFrame API alone: no RDD, JVM handle or cache."""
