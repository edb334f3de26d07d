"""Exact BM25, computed from the corpus's tokens with no engine, and how an answer is held to it."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from benches.text.corpus import BEST, VOCABULARY, Corpus, Match, Search

_K1, _B = 1.2, 0.75
_POSITION_BITS = 32
# Scores are 32-bit floats.
_ROUNDING = 1e-4
# A peer may round a document's length, as tantivy does to a byte, which moves its score by a few percent.
_APPROXIMATION = 0.1


@dataclass(frozen=True)
class Scoring:
    """How an engine scores."""

    exact: bool
    # Whether a phrase counts as one term that has the sum of its words' weights, or scores as its words do.
    phrase_as_term: bool


class Scores:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._ranks = {word: rank for rank, word in enumerate(corpus.words)}
        self._row_at = np.repeat(np.arange(corpus.rows, dtype=np.int32), corpus.lengths)
        self._damping = _K1 * (1 - _B + _B * corpus.lengths / corpus.lengths.mean())

        # The positions of each word, one word after another. Sorting values is much faster than `argsort`.
        keys = corpus.tokens.astype(np.int64) << _POSITION_BITS
        keys |= np.arange(len(keys))
        keys.sort()
        self._positions = keys.astype(np.uint32)
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(corpus.tokens, minlength=VOCABULARY))])

    def problem(self, search: Search, found: pa.Table, scoring: Scoring) -> str | None:
        """What is wrong with an answer, if anything. Any rows may be picked among ties."""
        rows, scores = self.matches(search, scoring)
        best = np.sort(scores)[::-1][:BEST]
        ids = found["id"].to_numpy()
        if len(ids) != len(best) or len(set(ids)) != len(best):
            return f"the ids {ids}, where {len(rows):,} rows match"
        if not np.isin(ids, rows).all():
            return f"the ids {np.setdiff1d(ids, rows)} do not match"

        deserved = scores[np.searchsorted(rows, ids)]
        if not np.allclose(deserved, best, rtol=_ROUNDING if scoring.exact else _APPROXIMATION):
            return f"rows that score {deserved}, where the best score {best}"
        if scoring.exact and not np.allclose(given := found["_score"].to_numpy(), deserved, rtol=_ROUNDING):
            return f"the scores {given} for rows that score {deserved}"
        return None

    def matches(self, search: Search, scoring: Scoring) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """Every matching row, in order, and its score."""
        postings = [self._postings(self._positions_of(word)) for word in search.words]
        weights = [self._idf(len(rows)) for rows, _ in postings]

        if search.match is Match.PHRASE and scoring.phrase_as_term:
            rows, counts = self._phrase_postings(search.words)
            scores = sum(weights) * self._saturated(rows, counts)
        else:
            parts = [weight * self._saturated(*each) for weight, each in zip(weights, postings, strict=True)]
            rows, places = np.unique(np.concatenate([rows for rows, _ in postings]), return_inverse=True)
            scores = np.bincount(places, np.concatenate(parts))
            if search.match is Match.ALL:
                kept = np.bincount(places) == len(search.words)
                rows, scores = rows[kept], scores[kept]
            elif search.match is Match.PHRASE:
                kept = np.isin(rows, self._phrase_postings(search.words)[0])
                rows, scores = rows[kept], scores[kept]

        if search.shop is None:
            return rows, scores
        passing = self._corpus.shops[rows] == search.shop
        return rows[passing], scores[passing]

    def _positions_of(self, word: str) -> NDArray[np.uint32]:
        rank = self._ranks[word]
        return self._positions[self._starts[rank] : self._starts[rank + 1]]

    def _postings(self, positions: NDArray[np.uint32]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The rows that hold these positions, and how many each holds."""
        return np.unique(self._row_at[positions], return_counts=True)

    def _phrase_postings(self, words: tuple[str, ...]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        ends = self._positions_of(words[0])
        for word in words[1:]:
            following = np.intersect1d(ends + 1, self._positions_of(word), assume_unique=True)
            ends = following[self._row_at[following] == self._row_at[following - 1]]
        return self._postings(ends)

    def _idf(self, holders: int) -> float:
        return math.log(1 + (self._corpus.rows - holders + 0.5) / (holders + 0.5))

    def _saturated(self, rows: NDArray[np.int32], counts: NDArray[np.int64]) -> NDArray[np.float64]:
        return counts * (_K1 + 1) / (counts + self._damping[rows])
