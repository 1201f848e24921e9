"""Spark, classic and Connect. It uses the DataFrame API alone: no RDD, JVM handle or cache."""
