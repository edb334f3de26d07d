"""Each result has its own schema, whichever came before it."""

import pilum
import pyarrow as pa
import pytest


class Weight(pa.ExtensionType):
    def __init__(self):
        super().__init__(pa.int64(), "tests.weight")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, _storage, _serialized):
        return cls()


def test_schemas_that_differ_only_a_little_stay_apart(tmp_path):
    schemas = [
        pa.schema({"x": pa.string()}),
        pa.schema({"x": pa.string()}, {"note": "one"}),
        pa.schema([pa.field("x", pa.string(), metadata={"note": "one"})]),
        pa.schema([pa.field("x", pa.string(), nullable=False)]),
        pa.schema({"x": pa.dictionary(pa.int32(), pa.string())}),
        pa.schema({"x": pa.dictionary(pa.int32(), pa.string(), ordered=True)}),
    ]
    datasets = [pilum.write_dataset(pa.table({"x": ["a"]}, each), tmp_path / str(n)) for n, each in enumerate(schemas)]
    for schema, dataset in 2 * list(zip(schemas, datasets, strict=True)):
        assert dataset.take([0]).schema.equals(schema, check_metadata=True)


def test_more_schemas_than_are_kept_come_out_right(uri):
    dataset = pilum.write_dataset({f"c{n}": [n] for n in range(40)}, uri)
    for n in 2 * list(range(40)):
        assert dataset.to_table([f"c{n}"]).to_pydict() == {f"c{n}": [n]}


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_extension_type_takes_effect_once_it_is_registered(uri, is_nested):
    weights = Weight().wrap_array(pa.array([7]))
    dataset = pilum.write_dataset(
        pa.table({"x": pa.ListArray.from_arrays([0, 1], weights) if is_nested else weights}), uri
    )

    def read_type():
        data_type = dataset.to_table()["x"].type
        return data_type.value_type if is_nested else data_type

    assert read_type() == pa.int64()
    pa.register_extension_type(Weight())
    try:
        assert read_type() == Weight()
    finally:
        pa.unregister_extension_type("tests.weight")
