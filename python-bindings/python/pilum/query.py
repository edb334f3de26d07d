"""The queries of a text search, for `full_text_query`. No character of their text is syntax."""

import abc
import json
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, TypeVar

from . import _arguments
from .errors import InvalidInputError

__all__ = [
    "BooleanQuery",
    "BoostQuery",
    "FullTextOperator",
    "FullTextQuery",
    "FullTextQueryType",
    "MatchQuery",
    "MultiMatchQuery",
    "Occur",
    "PhraseQuery",
]


class FullTextOperator(Enum):
    """Whether a row needs all of a query's words, or any."""

    AND = "AND"
    OR = "OR"


class FullTextQueryType(Enum):
    """The kinds of text query."""

    MATCH = "match"
    MATCH_PHRASE = "match_phrase"
    BOOST = "boost"
    MULTI_MATCH = "multi_match"
    BOOLEAN = "boolean"


class Occur(Enum):
    """What a part of a `BooleanQuery` asks of a row."""

    SHOULD = "SHOULD"
    MUST = "MUST"
    MUST_NOT = "MUST_NOT"


class FullTextQuery(abc.ABC):
    """Any text query. `a & b` matches the rows that both match, and `a | b` those that either does."""

    _type: FullTextQueryType

    @abc.abstractmethod
    def __init__(self, kind: str, **settings: Any) -> None:
        self._json = {kind: settings}

    def query_type(self) -> FullTextQueryType:
        """Which kind of query this is."""
        return self._type

    def __and__(self, other: "FullTextQuery") -> "BooleanQuery":
        return self._joined(Occur.MUST, other)

    def __or__(self, other: "FullTextQuery") -> "BooleanQuery":
        return self._joined(Occur.SHOULD, other)

    def _joined(self, occur: Occur, other: "FullTextQuery") -> "BooleanQuery":
        joined, key = BooleanQuery([(occur, self), (occur, other)]), occur.name.lower()
        # A long chain of one operator stays one level deep.
        if (own := self._json.get("boolean", {})).keys() == {key}:
            joined._json["boolean"][key][:1] = own[key]
        return joined

    def __repr__(self) -> str:
        (settings,) = self._json.values()
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in settings.items())})"


class MatchQuery(FullTextQuery):
    """The rows whose `column` has some words.

    Args:
        boost: What its scores are multiplied by.
        fuzziness: How many edits a word may be from a term that it matches; 2 at most. `None` allows none in a word
            of up to two characters, one in a word of up to five, and two in a longer one.
        max_expansions: How many terms a fuzzy word matches at most.
        operator: Whether a row needs all the words, or any.
        prefix_length: How many characters at the start of a fuzzy word allow no edit.
    """

    _type = FullTextQueryType.MATCH

    def __init__(
        self,
        query: str,
        column: str,
        *,
        boost: float = 1.0,
        fuzziness: int | None = 0,
        max_expansions: int = 50,
        operator: FullTextOperator | str = FullTextOperator.OR,
        prefix_length: int = 0,
    ) -> None:
        super().__init__(
            "match",
            query=_arguments.text("query", query),
            columns=[_arguments.text("column", column)],
            boost=_arguments.number("boost", boost),
            fuzziness=_arguments.optional_count("fuzziness", fuzziness),
            max_expansions=_arguments.count("max_expansions", max_expansions),
            operator=_member(FullTextOperator, operator).value,
            prefix_length=_arguments.count("prefix_length", prefix_length),
        )


class MultiMatchQuery(FullTextQuery):
    """The rows that have some words in any of `columns`. Each has the score of its best column.

    Args:
        boosts: For each column, what its scores are multiplied by.
        operator: Whether a row needs all the words in one column, or any word.
    """

    _type = FullTextQueryType.MULTI_MATCH

    def __init__(
        self,
        query: str,
        columns: Sequence[str],
        *,
        boosts: Sequence[float] | None = None,
        operator: FullTextOperator | str = FullTextOperator.OR,
    ) -> None:
        super().__init__(
            "match",
            query=_arguments.text("query", query),
            columns=_arguments.names("columns", columns),
            boosts=[] if boosts is None else _arguments.numbers("boosts", boosts),
            operator=_member(FullTextOperator, operator).value,
        )


class PhraseQuery(FullTextQuery):
    """The rows whose `column` has some words in order. It needs an index with positions.

    Args:
        slop: How many other words may lie among those of the phrase, in all.
    """

    _type = FullTextQueryType.MATCH_PHRASE

    def __init__(self, query: str, column: str, *, slop: int = 0) -> None:
        super().__init__(
            "phrase",
            query=_arguments.text("query", query),
            columns=[_arguments.text("column", column)],
            slop=_arguments.count("slop", slop),
        )


class BooleanQuery(FullTextQuery):
    """The rows that match every `MUST` part and no `MUST_NOT` part; or, with no `MUST`, any `SHOULD` part.

    A row scores the sum of the parts that it matches.
    """

    _type = FullTextQueryType.BOOLEAN

    def __init__(self, queries: Iterable[tuple[Occur, FullTextQuery]]) -> None:
        parts: dict[str, list[Any]] = {}
        for pair in _arguments.several("queries", queries):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InvalidInputError(f"each of queries is an Occur and a query, not {pair!r:.80}")
            parts.setdefault(_member(Occur, pair[0]).name.lower(), []).append(_json_of(pair[1]))
        super().__init__("boolean", **parts)


class BoostQuery(FullTextQuery):
    """The rows that match `positive`, each less `negative_boost` times its score for `negative`."""

    _type = FullTextQueryType.BOOST

    def __init__(self, positive: FullTextQuery, negative: FullTextQuery, *, negative_boost: float = 0.5) -> None:
        super().__init__(
            "boost",
            positive=_json_of(positive),
            negative=_json_of(negative),
            negative_boost=_arguments.number("negative_boost", negative_boost),
        )


_Choice = TypeVar("_Choice", bound=Enum)


def _member(choices: type[_Choice], given: object) -> _Choice:
    name = given.upper() if isinstance(given, str) else getattr(given, "name", "")
    if name not in choices.__members__:
        raise InvalidInputError(f"{given!r:.80} is none of {', '.join(map(str, choices))}")
    return choices[name]


def _json_of(query: object) -> object:
    if isinstance(query, FullTextQuery):
        return query._json
    if isinstance(query, str):
        return _arguments.text("a text query", query)
    if isinstance(query, Mapping) and "query" in query and query.keys() <= {"query", "columns"}:
        columns = _arguments.names("columns", query.get("columns"))
        return {"match": {"query": _arguments.text("query", query["query"]), "columns": columns}}
    raise InvalidInputError(
        f"a text query is a string, a dict with query and columns, or a class of pilum.query, not {query!r:.80}"
    )


def _to_native(query: object) -> str | tuple[str]:
    """Plain words as they are, and any other query as JSON in a tuple."""
    return query if isinstance(query, str) else (json.dumps(_json_of(query)),)
