"""How each engine indexes and searches the documents. A search ends in an Arrow table of `id` and `_score`."""

from pathlib import Path
from types import ModuleType
from typing import ClassVar

import lance
import lance.query
import pilum
import pilum.query
import pyarrow as pa
import tantivy
from tantivy import Occur, Query

from benches.harness.timing import Call
from benches.text.corpus import BEST, Match, Search
from benches.text.scores import Scoring
from benches.text.steps import create_text_index

# Pilum's default memory limit. With its own default, an eighth of this, tantivy leaves more segments to search.
_TANTIVY_HEAP = 1 << 30
_HITS = pa.schema([("id", pa.int64()), ("_score", pa.float32())])


class Searcher:
    """An open index."""

    name: ClassVar[str]
    scoring: ClassVar[Scoring]

    def __init__(self, path: Path) -> None:
        raise NotImplementedError

    @classmethod
    def build(cls, table: pa.Table, path: Path) -> Call:
        """Does all but index the text, which is left to the call."""
        raise NotImplementedError

    def warm(self) -> None:
        """Fills the engine's own caches, if it has any."""

    def search(self, search: Search) -> Call:
        raise NotImplementedError

    def index_bytes(self) -> int:
        raise NotImplementedError


class _Dataset(Searcher):
    """Pilum and Lance, which share an API."""

    package: ClassVar[ModuleType]

    def __init__(self, path: Path) -> None:
        self.dataset = self.package.dataset(path)

    @classmethod
    def build(cls, table: pa.Table, path: Path) -> Call:
        dataset = cls.package.write_dataset(table, path)
        dataset.create_scalar_index("shop", "BTREE")
        return Call(lambda: create_text_index(dataset))

    def warm(self) -> None:
        for _ in self.dataset.to_batches():
            pass

    def index_bytes(self) -> int:
        return next(each.total_size_bytes for each in self.dataset.describe_indices() if each.field_names == ["text"])

    def _query(self, search: Search) -> object:
        queries = self.package.query
        if search.match is Match.PHRASE:
            return queries.PhraseQuery(search.text, "text")
        operator = queries.FullTextOperator.AND if search.match is Match.ALL else queries.FullTextOperator.OR
        return queries.MatchQuery(search.text, "text", operator=operator)


class Pilum(_Dataset):
    name = "Pilum"
    package = pilum
    scoring = Scoring(exact=True, phrase_as_term=False)

    def search(self, search: Search) -> Call:
        where, query = search.where, self._query(search)
        return Call(lambda: self.dataset.to_table(["id"], where, full_text_query=query, limit=BEST))


class Lance(_Dataset):
    name = "Lance"
    package = lance
    scoring = Scoring(exact=False, phrase_as_term=False)

    def warm(self) -> None:
        super().warm()
        self.dataset.prewarm_index("shop_idx")
        self.dataset.prewarm_index("text_idx", with_position=True)

    def search(self, search: Search) -> Call:
        where, query = search.where, self._query(search)
        # By default it would filter the best ten, and return fewer.
        return Call(
            lambda: self.dataset.to_table(_HITS.names, where, full_text_query=query, limit=BEST, prefilter=True)
        )


class Tantivy(Searcher):
    """It stores no text. The ids are a fast field, which is quicker to read than a stored one."""

    name = "tantivy"
    scoring = Scoring(exact=False, phrase_as_term=True)

    def __init__(self, path: Path) -> None:
        self._path = path
        index = tantivy.Index.open(str(path))
        self._schema = index.schema
        self._searcher = index.searcher()

    @classmethod
    def build(cls, table: pa.Table, path: Path) -> Call:
        fields = tantivy.SchemaBuilder()
        fields.add_integer_field("id", fast=True)
        fields.add_integer_field("shop", indexed=True)
        fields.add_text_field("text", index_option="position")
        path.mkdir()
        index = tantivy.Index(fields.build(), str(path))
        documents = [tantivy.Document(**row) for batch in table.to_batches() for row in batch.to_pylist()]

        def run() -> None:
            writer = index.writer(_TANTIVY_HEAP)
            for document in documents:
                writer.add_document(document)
            writer.commit()
            writer.wait_merging_threads()

        return Call(run)

    def search(self, search: Search) -> Call:
        query = self._query(search)

        def run() -> pa.RecordBatch:
            hits = self._searcher.search(query, BEST, count=False).hits
            ids = self._searcher.fast_field_values("id", [address for _, address in hits])
            return pa.RecordBatch.from_arrays([ids, [score for score, _ in hits]], schema=_HITS)

        return Call(run, answer=pa.table)

    def index_bytes(self) -> int:
        return sum(file.stat().st_size for file in self._path.iterdir())

    def _query(self, search: Search) -> Query:
        if search.match is Match.PHRASE:
            query = Query.phrase_query(self._schema, "text", list(search.words))
        else:
            occur = Occur.Must if search.match is Match.ALL else Occur.Should
            terms = [Query.term_query(self._schema, "text", word, "freq") for word in search.words]
            query = terms[0] if len(terms) == 1 else Query.boolean_query([(occur, term) for term in terms])
        if search.shop is None:
            return query
        shop = Query.const_score_query(Query.term_query(self._schema, "shop", search.shop, "basic"), 0)
        return Query.boolean_query([(Occur.Must, query), (Occur.Must, shop)])
