"""What the translations of PyArrow's and Polars' filters to SQL text share."""

import pyarrow as pa

# The operator that compares the same once its operands are swapped.
MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
