"""The seeded documents, and random searches of them."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# Part of the cache's name. Raise it whenever the generated rows change.
REVISION = 1

BEST = 10
SHOPS = 100
VOCABULARY = 200_000

_SEED = 20250102
_SHORTEST, _LONGEST = 10, 80
_FEWEST_LETTERS, _MOST_LETTERS = 3, 9
_COMMONEST = 30
_BLOCK_ROWS = 1 << 16


class Match(Enum):
    ANY = "any"
    ALL = "all"
    PHRASE = "phrase"


@dataclass(frozen=True)
class Search:
    match: Match
    words: tuple[str, ...]
    shop: int | None = None

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def where(self) -> str | None:
        return None if self.shop is None else f"shop = {self.shop}"


class Corpus:
    """A document's id is its row number, and a token is the rank of its word."""

    def __init__(self, rows: int) -> None:
        rng = np.random.default_rng(_SEED)
        self.rows = rows
        self.words = _vocabulary(rng)
        self.shops = rng.integers(SHOPS, size=rows)
        self.lengths = rng.integers(_SHORTEST, _LONGEST + 1, rows)
        # Where each document starts in `tokens`, and where the last ends.
        self.offsets = np.concatenate([[0], np.cumsum(self.lengths)])
        self.tokens = _zipf(rng, int(self.offsets[-1]))

    @cached_property
    def table(self) -> pa.Table:
        words = pa.array(self.words)

        def texts(first: int) -> pa.Array:
            offsets = self.offsets[first : first + _BLOCK_ROWS + 1]
            tokens = words.take(self.tokens[offsets[0] : offsets[-1]])
            return pc.binary_join(pa.ListArray.from_arrays(offsets - offsets[0], tokens), " ")

        text = pa.chunked_array(map(texts, range(0, self.rows, _BLOCK_ROWS)), pa.string())
        return pa.table({"id": np.arange(self.rows), "shop": self.shops, "text": text})

    def draw(self, rng: np.random.Generator, match: Match, words: int, *, filtered: bool = False) -> Search:
        """Distinct words of one document, none of them among the commonest. Those of a phrase are neighbours."""
        while True:
            row = rng.integers(self.rows)
            tokens = self.tokens[self.offsets[row] : self.offsets[row + 1]]
            if match is Match.PHRASE:
                chosen = tokens[rng.integers(len(tokens) - words + 1) :][:words]
            else:
                chosen = rng.permutation(np.unique(tokens[tokens >= _COMMONEST]))[:words]
            if len(set(chosen)) == words and chosen.min() >= _COMMONEST:
                shop = int(self.shops[row]) if filtered else None
                return Search(match, tuple(self.words[token] for token in chosen), shop)


def _vocabulary(rng: np.random.Generator) -> list[str]:
    """Lower-case letters only, so that every engine finds the same words."""
    drawn = 2 * VOCABULARY
    letters = rng.integers(ord("a"), ord("z") + 1, (drawn, _MOST_LETTERS), np.uint8)
    lengths = rng.integers(_FEWEST_LETTERS, _MOST_LETTERS + 1, (drawn, 1))
    # NumPy drops the zeros at the end of a string.
    letters[np.arange(_MOST_LETTERS) >= lengths] = 0
    words = letters.view(f"S{_MOST_LETTERS}").ravel().astype(str).tolist()
    return list(dict.fromkeys(words))[:VOCABULARY]


def _zipf(rng: np.random.Generator, count: int) -> NDArray[np.int32]:
    """Ranks, each drawn in inverse proportion to itself. Shuffling is faster than a search for each."""
    weights = 1 / np.arange(1, VOCABULARY + 1)
    tokens = np.repeat(np.arange(VOCABULARY, dtype=np.int32), rng.multinomial(count, weights / weights.sum()))
    rng.shuffle(tokens)
    return tokens
