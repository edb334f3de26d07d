"""One local Spark session for all tests. It talks only to loopback."""

import atexit
import os
import sys
from functools import cache, reduce
from unittest import mock

import pilum.spark
from pyspark.sql import DataFrame, SparkSession

ENVIRONMENT = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
}
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "Asia/Tokyo",
    "spark.sql.shuffle.partitions": "2",
}


@cache
def session():
    """It has two cores, and tries each task twice."""
    with mock.patch.dict(os.environ, ENVIRONMENT):
        spark = SparkSession.builder.master("local[2,2]").config(map=SETTINGS).getOrCreate()
    atexit.register(spark.stop)
    spark.sparkContext.setLogLevel("OFF")
    pilum.spark.register(spark)
    return spark


def load(uri, **options):
    return session().read.format("pilum").options(**options).load(str(uri))


def ids_of(frame):
    return sorted(row.id for row in frame.select("id").collect())


def ids_by_filter(frame, filters):
    """The ids that each filter selects, from one job."""
    scans = [frame.filter(where).selectExpr("id", f"{number} AS number") for number, where in enumerate(filters)]
    rows = reduce(DataFrame.union, scans).collect()
    return {where: sorted(row.id for row in rows if row.number == number) for number, where in enumerate(filters)}
