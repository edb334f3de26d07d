"""Functions for `Dataset.add_columns` that carry their own schema and checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ._arguments import PathLike
from ._input import streaming
from .errors import InvalidInputError


@dataclass(frozen=True)
class BatchUDF:
    """A function from a batch of rows to their new columns, from `batch_udf`."""

    func: Callable[[pa.RecordBatch], Any]
    output_schema: pa.Schema | None = None
    checkpoint_file: PathLike | None = None

    def __call__(self, batch: pa.RecordBatch) -> Any:
        return self.func(batch)

    def _with_output_schema(self, batch: pa.RecordBatch) -> Any:
        made = self.func(batch)
        if self.output_schema is None:
            return made
        with streaming(made, self.output_schema) as reader:
            return reader.read_all()


def batch_udf(
    output_schema: pa.Schema | None = None, checkpoint_file: PathLike | None = None
) -> Callable[[Callable[[pa.RecordBatch], Any]], BatchUDF]:
    """Decorates a function for `Dataset.add_columns`.

    Args:
        output_schema: The new columns, to which each result is cast without loss.
        checkpoint_file: The `checkpoint` of `add_columns`, which is a folder.
    """
    if not isinstance(output_schema, pa.Schema | None):
        raise InvalidInputError("output_schema must be a pyarrow.Schema; to give none, write @batch_udf()")
    return lambda function: BatchUDF(function, output_schema, checkpoint_file)
