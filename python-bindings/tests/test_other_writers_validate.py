"""`validate` finds the mistakes in a file's metadata that only its rows can show."""

import pilum
import pytest
from forge import forged
from other_writers import (
    CUT_PLACES,
    NUMBERS,
    assert_has_rows,
    int64,
    source_fixture,  # noqa: F401
    write,
    write_cut,
)
from support import numbered


def a_row_groups_maximum_is_too_low(chunks):
    chunks[0].column_index = None
    chunks[0].statistics.max_value = int64(1200)


def a_row_groups_nulls_are_not_counted(chunks):
    chunks[0].column_index = None
    chunks[0].statistics.null_count = 0


def a_middle_pages_maximum_is_too_low(chunks):
    chunks[0].column_index.max_values[1] = int64(600)


def a_pages_nulls_are_counted_for_the_next(chunks):
    counts = chunks[0].column_index.null_counts
    counts[1], counts[2] = 0, counts[1] + counts[2]


@pytest.mark.parametrize(
    "mistake",
    [
        a_row_groups_maximum_is_too_low,
        a_row_groups_nulls_are_not_counted,
        a_middle_pages_maximum_is_too_low,
        a_pages_nulls_are_counted_for_the_next,
    ],
)
def test_validate_names_a_file_whose_rows_contradict_its_statistics(source, uri, mistake):
    write(NUMBERS, source, row_group_size=2000)
    with forged(source) as file:
        mistake(file.chunks("x"))
    ds = pilum.adopt(source, uri)
    with pytest.raises(pilum.CorruptDataError, match=source.name):
        ds.validate()


def test_validate_passes_no_file_whose_rows_are_shifted(source, uri):
    write(NUMBERS, source)
    with forged(source) as file:
        file.chunks("x")[0].offset_index.page_locations[3].first_row_index += 1
    ds = pilum.adopt(source, uri)
    try:
        ds.validate()
    except pilum.CorruptDataError as error:
        assert source.name in str(error)
    else:
        assert_has_rows(ds, numbered(NUMBERS))


@pytest.mark.parametrize("where", CUT_PLACES)
def test_validate_accepts_mistakes_that_do_no_harm(source, uri, where):
    write_cut(source, where)
    pilum.adopt(source, uri).validate()
