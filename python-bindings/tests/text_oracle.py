"""A brute-force BM25 scorer, random text, and random queries whose scores it knows.

Its words are whatever lies between spaces, so it stands for an index with the `PLAIN` settings.
"""

import itertools
import math
import random
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pilum.query import BooleanQuery, BoostQuery, MatchQuery, MultiMatchQuery, Occur, PhraseQuery

PLAIN = {"stem": False, "remove_stop_words": False, "with_position": True}
# Few letters, so that each word has many others within an edit or two. The first are the commonest.
WORDS = ["".join(letters) for length in (2, 3, 4, 6) for letters in itertools.product("abc", repeat=length)][:260]
random.Random(0).shuffle(WORDS)
CUMULATIVE_WEIGHTS = list(itertools.accumulate(1 / rank**1.2 for rank in range(1, len(WORDS) + 1)))
FILTERS = {
    None: lambda key: True,
    "id % 3 = 1": lambda key: key % 3 == 1,
    "id % 97 = 5": lambda key: key % 97 == 5,
    "id < 40 OR id BETWEEN 250 AND 700 OR id > 5000": lambda key: key < 40 or 250 <= key <= 700 or key > 5000,
}
NOTES = pa.schema({"id": pa.int64(), "title": pa.string(), "body": pa.string()})


def words(rng, count):
    return " ".join(rng.choices(WORDS, cum_weights=CUMULATIVE_WEIGHTS, k=count))


def text(rng, longest):
    """Some words; now and then a null, no word, or very many."""
    count = rng.choices([None, 0, 30 * longest, rng.randint(1, longest)], [30, 10, 1, 500])[0]
    return None if count is None else words(rng, count)


def notes(start, stop, longest=10):
    rng = random.Random(start)
    rows = [{"id": key, "title": text(rng, 3), "body": text(rng, longest)} for key in range(start, stop)]
    return pa.Table.from_pylist(rows, NOTES)


def edits_between(one, other):
    above = list(range(len(other) + 1))
    for count, letter in enumerate(one, 1):
        row = [count]
        for place, against in enumerate(other):
            row.append(min(row[-1] + 1, above[place + 1] + 1, above[place] + (letter != against)))
        above = row
    return above[-1]


def combined(parts, combine):
    """For each row that any of `parts` has, `combine` of its scores."""
    scores = defaultdict(list)
    for part in parts:
        for row, score in part.items():
            scores[row].append(score)
    return {row: combine(each) for row, each in scores.items()}


def sum_of_all(parts):
    rows = set.intersection(*map(set, parts)) if parts else ()
    return {row: sum(part[row] for part in parts) for row in rows}


def has_phrase(item, phrase, slop):
    def follows(rest):
        return all(word in rest for word in phrase[1:])

    starts = (start for start, word in enumerate(item) if word == phrase[0])
    return any(follows(iter(item[start + 1 : start + len(phrase) + slop])) for start in starts)


class Column:
    """Scores the rows of a column of strings, or of lists of them. Each method gives the scores by row number."""

    def __init__(self, values):
        lists = {row: [value] if isinstance(value, str) else value for row, value in enumerate(values)}
        self.items = {row: [item.split() for item in each if item] for row, each in lists.items() if each is not None}
        self.lengths = {row: sum(map(len, items)) for row, items in self.items.items()}
        self.mean_length = sum(self.lengths.values()) / max(1, len(self.lengths))

        self.counts = {}
        for row, items in self.items.items():
            for word in itertools.chain(*items):
                counts = self.counts.setdefault(word, {})
                counts[row] = counts.get(row, 0) + 1

    def idf(self, word):
        holders = len(self.counts.get(word, ()))
        return math.log(1 + (len(self.lengths) - holders + 0.5) / (holders + 0.5))

    def word(self, word, idf=None):
        idf = self.idf(word) if idf is None else idf
        return {
            row: idf * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * self.lengths[row] / self.mean_length))
            for row, count in self.counts.get(word, {}).items()
        }

    def fuzzy_word(self, word, fuzziness=0, prefix_length=0, max_expansions=50):
        most_edits = (len(word) > 2) + (len(word) > 5) if fuzziness is None else fuzziness
        if most_edits == 0:
            return self.word(word)

        terms = (term for term in self.counts if term.startswith(word[:prefix_length]))
        ranked = sorted((edits_between(word, term), -len(self.counts[term]), term) for term in terms)
        near = [(term, edits) for edits, _, term in ranked if edits <= most_edits][:max_expansions]
        idf = min((self.idf(term) for term, _ in near), default=0)
        return combined((self.word(term, idf / (1 + edits)) for term, edits in near), max)

    def match(self, query, operator="OR", boost=1, **fuzzy):
        parts = [self.fuzzy_word(word, **fuzzy) for word in query.split()]
        scores = sum_of_all(parts) if operator == "AND" else combined(parts, sum)
        return {row: boost * score for row, score in scores.items()}

    def phrase(self, query, slop):
        phrase = query.split()
        scores = sum_of_all([self.word(word) for word in phrase])
        return {row: scores[row] for row in scores if any(has_phrase(item, phrase, slop) for item in self.items[row])}


class Scored(NamedTuple):
    """A query, and the score of each row that it matches."""

    query: object
    scores: dict


class Oracle:
    """Knows the answers for `rows`, which are in dataset order. Those that are `deleted` count in the statistics."""

    def __init__(self, rows, columns=("title", "body"), deleted=()):
        self.ids = [row["id"] for row in rows]
        self.live = {key: row for row, key in enumerate(self.ids) if row not in deleted}
        self.columns = {name: Column([row[name] for row in rows]) for name in columns}

    def match(self, query, column, **options):
        return Scored(MatchQuery(query, column, **options), self.columns[column].match(query, **options))

    def plain(self, query):
        return Scored(query, combined((column.match(query) for column in self.columns.values()), max))

    def random_query(self, rng, depth=2):
        kinds = [self._match, self._match, self._fuzzy, self._phrase, self._multi_match]
        if depth and rng.random() < 0.5:
            return rng.choice([self._boolean, self._boolean, self._boost])(rng, depth - 1)
        return rng.choice(kinds)(rng)

    def _words(self, rng, most):
        return " ".join(
            rng.choice([words(rng, 1), words(rng, 1), rng.choice(WORDS)]) for _ in range(rng.randint(1, most))
        )

    def _match(self, rng):
        operator, column = rng.choice(["OR", "OR", "AND"]), rng.choice(list(self.columns))
        query = self._words(rng, 6 if operator == "OR" else 2)
        return self.match(query, column, operator=operator, boost=rng.choice([1, 1, 1, 0, 0.3, 7]))

    def _fuzzy(self, rng):
        return self.match(
            self._words(rng, 2) + rng.choice(["", "", "x"]),
            rng.choice(list(self.columns)),
            operator=rng.choice(["OR", "AND"]),
            fuzziness=rng.choice([1, 2, None]),
            prefix_length=rng.choice([0, 0, 1, 3]),
            max_expansions=rng.choice([1, 3, 50]),
        )

    def _phrase(self, rng):
        query, column, slop = words(rng, rng.randint(1, 4)), rng.choice(list(self.columns)), rng.choice([0, 0, 1, 4])
        return Scored(PhraseQuery(query, column, slop=slop), self.columns[column].phrase(query, slop))

    def _multi_match(self, rng):
        query, operator = self._words(rng, 3), rng.choice(["OR", "OR", "AND"])
        boosts = [rng.choice([0.5, 1, 3]) for _ in self.columns]
        parts = [
            column.match(query, operator, boost) for column, boost in zip(self.columns.values(), boosts, strict=True)
        ]
        return Scored(
            MultiMatchQuery(query, list(self.columns), boosts=boosts, operator=operator), combined(parts, max)
        )

    def _boolean(self, rng, depth):
        occurs = [rng.choice([Occur.MUST, Occur.SHOULD]), *rng.choices(list(Occur), k=rng.randint(0, 3))]
        parts = [(occur, self.random_query(rng, depth)) for occur in occurs]
        must, should, must_not = (
            [part.scores for occur, part in parts if occur is wanted]
            for wanted in (Occur.MUST, Occur.SHOULD, Occur.MUST_NOT)
        )

        sums = combined(must + should, sum)
        rows = set(sum_of_all(must) if must else sums).difference(*must_not)
        return Scored(BooleanQuery([(occur, part.query) for occur, part in parts]), {row: sums[row] for row in rows})

    def _boost(self, rng, depth):
        """A score below zero for the negative query takes nothing off, and adds nothing."""
        positive, negative = self.random_query(rng, depth), self.random_query(rng, depth)
        factor = rng.choice([0, 0.5, 3])
        scores = {row: score - factor * max(0, negative.scores.get(row, 0)) for row, score in positive.scores.items()}
        return Scored(BoostQuery(positive.query, negative.query, negative_boost=factor), scores)

    def assert_answers(self, dataset, scored, where=None, limit=None, offset=0, **options):
        """Asserts that `dataset` gives the best rows with their scores, and equal scores in dataset order."""
        got = dataset.to_table(["id"], where, full_text_query=scored.query, limit=limit, offset=offset, **options)
        rows, scores = [self.live[key] for key in got["id"].to_pylist()], got["_score"].to_pylist()
        case = f"{scored.query!r}, {where=}, {limit=}, {offset=}"

        passing = (row for key, row in self.live.items() if FILTERS[where](key))
        wanted = {row: scored.scores[row] for row in passing if row in scored.scores}
        best = sorted(wanted, key=lambda row: -wanted[row])[offset:][:limit]
        assert len(rows) == len(set(rows) & wanted.keys()) == len(best), case
        for expected in (best, rows):
            np.testing.assert_allclose(scores, [wanted[row] for row in expected], 1e-6, 1e-9, err_msg=case)

        ranked = [(-score, row) for score, row in zip(scores, rows, strict=True)]
        assert ranked == sorted(ranked), case
        if rows and not offset:
            tied_and_earlier = {row for row in wanted if wanted[row] == wanted[rows[-1]] and row < rows[-1]}
            assert tied_and_earlier <= set(rows), case

    def assert_random_answers(self, dataset, seed, count, **options):
        rng = random.Random(seed)
        for _ in range(count):
            where = rng.choice([None, *FILTERS])
            limit, offset = rng.choice([1, 3, 10, 10, 100, None]), rng.choice([0, 0, 0, 7])
            self.assert_answers(dataset, self.random_query(rng), where, limit, offset, **options)


class Fragments:
    """Remembers the rows that each fragment of a dataset has had, since deleted ones count while it stays."""

    def __init__(self):
        self.seen = defaultdict(dict)

    def oracle(self, dataset):
        """The oracle for `dataset` as it is now. Each fragment must have been seen before it lost a row."""
        rows, deleted = [], set()
        for fragment in dataset.get_fragments():
            live, seen = {row["id"]: row for row in fragment.to_table().to_pylist()}, self.seen[fragment.fragment_id]
            seen.update(live)
            deleted.update(number for number, key in enumerate(seen, len(rows)) if key not in live)
            rows.extend(seen.values())
        return Oracle(rows, deleted=deleted)


def indexed(dataset, columns=("title", "body")):
    for column in columns:
        dataset.create_scalar_index(column, "INVERTED", **PLAIN)
    return dataset


def found(dataset, query, **options):
    """The `id` of each row that a search gives, sorted."""
    return sorted(dataset.to_table(["id"], full_text_query=query, **options)["id"].to_pylist())
