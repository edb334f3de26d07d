"""Lets a dataset pass for a `pyarrow.dataset.Dataset`, the only kind of object into which DuckDB pushes filters.

Deriving from that class would import pandas, which takes longer than the rest of `import pilum` and a first query
together. It would also inherit methods that read a C++ object which is not there. So a dataset only answers
`isinstance` as one, as a proxy does, once someone else has imported the class.
"""

import functools
import sys
from typing import Any, NoReturn

from .errors import UnsupportedError

_MODULE = "pyarrow._dataset"


class PyArrowDataset:
    # DuckDB looks for this module among an object's bases before it asks `isinstance`.
    __module__ = _MODULE

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        theirs = getattr(sys.modules.get(_MODULE), "Dataset", None)
        ours: type = type(self)
        return ours if theirs is None else _both(ours, theirs)

    @property
    def partition_expression(self) -> Any:
        """A PyArrow expression that is true of every row."""
        import pyarrow.compute as pc

        return pc.scalar(True)

    def filter(self, *args: object, **options: object) -> NoReturn:
        """Not offered: give the filter to `scanner` or `to_table`."""
        raise _not_offered("filter", "give the filter to scanner() or to_table()")

    def sort_by(self, *args: object, **options: object) -> NoReturn:
        """Not offered: use `pilum.sql`."""
        raise _not_offered("sort_by", "use pilum.sql(), or to_table().sort_by()")

    def join(self, *args: object, **options: object) -> NoReturn:
        """Not offered: use `pilum.sql`."""
        raise _not_offered("join", "use pilum.sql(), or to_table().join()")

    def join_asof(self, *args: object, **options: object) -> NoReturn:
        """Not offered: join the result of `to_table`."""
        raise _not_offered("join_asof", "use to_table().join_asof()")

    def replace_schema(self, *args: object, **options: object) -> NoReturn:
        """Not offered: use `alter_columns`."""
        raise _not_offered("replace_schema", "use alter_columns(), or give columns to scanner()")

    def _with_filter_attached(self) -> NoReturn:
        """PyArrow calls this on each member of a union."""
        raise UnsupportedError("PyArrow cannot put a Pilum dataset in a union; use UNION ALL in pilum.sql()")


@functools.cache
def _both(ours: type, theirs: type) -> type:
    """A class that is only ever asked about, and has no instances."""
    return type(ours.__name__, (ours, theirs), {"__module__": ours.__module__, "__doc__": ours.__doc__})


def _not_offered(method: str, remedy: str) -> UnsupportedError:
    return UnsupportedError(f"a Pilum dataset has no {method}(); {remedy}")
