"""Fixtures that build datasets."""

import itertools

import pilum
import pyarrow.parquet as pq
import pytest


@pytest.fixture
def uri(tmp_path):
    """A place where there is no dataset yet."""
    return tmp_path / "dataset"


@pytest.fixture(params=["written", "adopted"])
def make_dataset(request, tmp_path):
    """Builds a dataset from a table in both ways: by writing it, and by adopting PyArrow's files of it."""
    folders = (tmp_path / f"made-{number}" for number in itertools.count())

    def make(table, rows_per_file=1 << 20):
        folder = next(folders)
        if request.param == "written":
            return pilum.write_dataset(table, folder, max_rows_per_file=rows_per_file)
        folder.mkdir()
        sources = []
        for start in range(0, table.num_rows, rows_per_file):
            sources.append(folder / f"{start:09}.parquet")
            part = table.slice(start, rows_per_file)
            pq.write_table(part, sources[-1], row_group_size=max(1, part.num_rows // 2), data_page_size=4096)
        return pilum.adopt(sources, folder / "dataset")

    return make
