"""The maps of text that a dataset stores: its config, its own metadata, and that of its schema and fields."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeAlias

from . import _arguments
from ._handle import Handle
from .errors import InvalidInputError

ConfigValue: TypeAlias = str | bool | int | float | timedelta | Sequence[str] | None
Config: TypeAlias = Mapping[str, ConfigValue] | None
Updates: TypeAlias = Mapping[str, str | None]


class Metadata(Handle):
    """Each update is a commit. A value of None removes its key, and `replace` removes all keys that are not given."""

    def config(self) -> dict[str, str]:
        """The settings that every write obeys. Those that have their default are left out."""
        return self._native.config()

    def update_config(self, values: Mapping[str, ConfigValue], *, replace: bool = False) -> dict[str, str]:
        """Changes the config, and returns it. Every later write, merge and compaction obeys it.

        The keys are these, and any with a dot in it, which is the user's own:

            page_size: The bytes that a page aims for; 4,096 by default.
            compression: "auto", the default; "zstd", "snappy" or "none".
            geoparquet: "1.1", the default, or "2.0".
            cluster_by: The columns in whose order new rows are put.
            auto_optimize: False turns off automatic maintenance for every writer.
            retention: How long maintenance keeps a version after the next one, such as "7d"; for ever by default.
        """
        with self._change() as change:
            changed = change.update_config(_config_updates("values", values), bool(replace))
        self._advance(changed)
        return changed.config()

    def delete_config_keys(self, keys: str | Sequence[str]) -> None:
        """Gives these settings their defaults again. A key that is not set is passed over."""
        given = [keys] if isinstance(keys, str) else _arguments.several("keys", keys)
        self.update_config({_arguments.text("a key", key): None for key in given})

    @property
    def metadata(self) -> dict[str, str]:
        """What its users say of the dataset. Pilum gives it no meaning."""
        return self._native.metadata()

    def update_metadata(self, values: Updates, *, replace: bool = False) -> dict[str, str]:
        """Changes `metadata`, and returns it."""
        with self._change() as change:
            changed = change.update_metadata(_updates("values", values), bool(replace))
        self._advance(changed)
        return changed.metadata()

    @property
    def schema_metadata(self) -> dict[str, str]:
        """The metadata of the schema, as text."""
        return {key.decode(): value.decode() for key, value in (self.schema.metadata or {}).items()}

    def update_schema_metadata(self, values: Updates, *, replace: bool = False) -> dict[str, str]:
        """Changes `schema_metadata`, and returns it."""
        with self._change() as change:
            self._advance(change.update_schema_metadata(_updates("values", values), bool(replace)))
        return self.schema_metadata

    def update_field_metadata(self, field_updates: Mapping[str, Updates], *, replace: bool = False) -> None:
        """Changes the metadata of some columns, or of struct fields such as `s.v`. An extension type stays as it is."""
        if not isinstance(field_updates, Mapping):
            raise InvalidInputError(f"field_updates must map columns to dicts, not {field_updates!r}")
        updates = [
            (_arguments.text("a column's name", name), _updates(f"the metadata of {name!r}", values))
            for name, values in field_updates.items()
        ]
        with self._change() as change:
            self._advance(change.update_field_metadata(updates, bool(replace)))

    def replace_schema_metadata(self, new_metadata: Mapping[str, str]) -> None:
        """The same as `update_schema_metadata` with `replace`."""
        self.update_schema_metadata(new_metadata, replace=True)

    def replace_field_metadata(self, field_name: str, new_metadata: Mapping[str, str]) -> None:
        """The same as `update_field_metadata` of one column, with `replace`."""
        self.update_field_metadata({field_name: new_metadata}, replace=True)


def config_argument(config: Config) -> dict[str, str]:
    """The `config` of a write as it is stored. A value of None is the same as none."""
    updates = _config_updates("config", {} if config is None else config)
    return {key: value for key, value in updates.items() if value is not None}


def _updates(name: str, values: Any) -> dict[str, str | None]:
    if not isinstance(values, Mapping):
        raise InvalidInputError(f"{name} must be a dict, not {type(values).__name__}")
    return {
        _arguments.text(f"a key of {name}", key): _arguments.optional_text(f"the value of {key!r}", value)
        for key, value in values.items()
    }


def _config_updates(name: str, values: Any) -> dict[str, str | None]:
    if isinstance(values, Mapping):
        values = {key: _as_text(each) for key, each in values.items()}
    return _updates(name, values)


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) or hasattr(value, "__index__"):
        return str(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        return ",".join(f'"{name}"' if "," in name and '"' not in name else name for name in value)
    return value
