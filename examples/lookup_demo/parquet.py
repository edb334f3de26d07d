"""PyArrow's scan of plain Parquet files."""

import glob
from collections.abc import Callable
from pathlib import Path

import pilum
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq

from . import DemoError
from .lookups import Filter

# PyArrow cannot filter a table that has a column of views.
WITHOUT_VIEWS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


def parquet_reader(ds: pilum.Dataset, given: str) -> Callable[[Filter | None], pa.Table]:
    files = parquet_files(ds, given)
    schema = pa.schema(field.with_type(WITHOUT_VIEWS.get(field.type, field.type)) for field in ds.schema)
    partitioning = pyarrow.dataset.partitioning(partition_columns(schema, files), flavor="hive")
    dataset = pyarrow.dataset.dataset(files, schema=schema, format="parquet", partitioning=partitioning)
    return lambda where: dataset.to_table(filter=expression(where) if where else None)


def expression(where: Filter) -> pc.Expression:
    column = pc.field(where.column)
    if where.operator == "BETWEEN":
        return (column >= where.values[0]) & (column <= where.values[1])
    any_key = column == where.values[0]
    for value in where.values[1:]:
        any_key |= column == value
    return any_key


def parquet_files(ds: pilum.Dataset, given: str) -> list[str]:
    """The files that `ds` adopted from the path `given`."""
    try:
        return ds.data_files()
    except pilum.errors.InvalidInputError:
        # Pilum lists none if they lack some of the dataset's columns, as files in partition folders do.
        paths = given if Path(given).exists() else glob.glob(given, recursive=True)
    files = [str(Path(file).absolute()) for file in pyarrow.dataset.dataset(paths, exclude_invalid_files=True).files]
    if sum(pq.read_metadata(file).num_rows for file in files) != ds.count_rows():
        raise DemoError(f"PyArrow finds other files in {given} than Pilum adopted")
    return files


def partition_columns(schema: pa.Schema, files: list[str]) -> pa.Schema:
    """The columns that the files get from folders named `column=value`."""
    in_folders = {folder.partition("=")[0] for file in files for folder in Path(file).parent.parts if "=" in folder}
    names = in_folders.difference(pq.read_schema(files[0]).names)
    return pa.schema(field for field in schema if field.name in names)
