"""Puts the class of `DefaultSource.java` in the driver's JVM, by way of the Java compiler that Spark has."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError
from pyspark import SparkFiles
from pyspark.sql import SparkSession


def install(spark: SparkSession) -> str | None:
    """Returns why it could not, if it could not."""
    if not hasattr(spark, "_jsparkSession"):
        return "Spark Connect gives no access to the driver's JVM"
    jvm: Any = spark._jvm
    loader = jvm.java.lang.Thread.currentThread().getContextClassLoader()
    # Spark removes this folder when its context stops.
    folder = Path(SparkFiles.getRootDirectory()) / "pilum-classes"
    try:
        compiler = jvm.org.codehaus.janino.SimpleCompiler()
        compiler.setParentClassLoader(loader)
        compiler.cook(files(__package__).joinpath("DefaultSource.java").read_text())
        (folder / "pilum").mkdir(parents=True, exist_ok=True)
        for name, code in compiler.getBytecodes().items():
            (folder / f"{name.replace('.', '/')}.class").write_bytes(code)
        loader.addURL(jvm.java.io.File(str(folder)).toURI().toURL())
    except Py4JError as cause:
        return str(getattr(cause, "java_exception", cause))
    return None
