"""Reads through Spark beside Spark's own Parquet reader, and what planning costs the driver."""
