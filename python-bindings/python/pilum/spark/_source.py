"""The format "pilum". Spark makes it in a process of the driver, and pickles it between its steps."""

from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StructType

from ._options import READ_OPTIONS, STREAM_OPTIONS, Options
from ._reader import ChosenVersion, PushingReader, Reader
from ._stream_reader import StreamReader, feed_schema
from ._types import spark_schema
from ._writers import StreamWriter, Writer


class PlainSource(DataSource):
    """It takes no filters from Spark, whose own provider would apply them to other scans of a frame too."""

    # Pinned when a frame is loaded, so that all its actions see the same rows.
    _version: ChosenVersion | None = None

    @classmethod
    def name(cls) -> str:
        return "pilum"

    def _chosen_version(self) -> ChosenVersion:
        self._version = self._version or ChosenVersion(Options(self.options))
        return self._version

    def schema(self) -> StructType:
        options = Options(self.options)
        # Spark does not say yet which of the two this is.
        options.allow("a read or a stream", *dict.fromkeys(READ_OPTIONS + STREAM_OPTIONS))
        columns = self._chosen_version().open().scanner(options.names("columns")).projected_schema
        return spark_schema(feed_schema(columns) if options.flag("readchangefeed") else columns)

    def reader(self, schema: StructType) -> Reader:
        return Reader(Options(self.options), self._chosen_version(), schema)

    def streamReader(self, schema: StructType) -> StreamReader:
        return StreamReader(Options(self.options), self._chosen_version(), schema)

    def writer(self, schema: StructType, overwrite: bool) -> Writer:
        return Writer(Options(self.options), schema, overwrite)

    def streamWriter(self, schema: StructType, overwrite: bool) -> StreamWriter:
        return StreamWriter(Options(self.options), schema, overwrite)


class PushingSource(PlainSource):
    """The source behind `DefaultSource.java`, which plans each scan apart."""

    @classmethod
    def name(cls) -> str:
        return "pilum_python"

    def reader(self, schema: StructType) -> Reader:
        return PushingReader(Options(self.options), self._chosen_version(), schema)
