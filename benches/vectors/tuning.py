"""Finds the fastest setting at which a system reaches a recall."""

import bisect
from collections.abc import Sequence
from functools import partial
from itertools import cycle

from benches.harness.agreement import DisagreementError, unchecked
from benches.harness.timing import Pace, race
from benches.vectors.searchers import Searcher, Setting
from benches.vectors.table import NEIGHBOURS, Ids, Query

_SAMPLE = 100
_TRIAL = Pace(max_warm_ups=0, queries_per_turn=10, min_turns=4)


def missed(found: Ids, truth: Ids) -> int:
    return len(set(truth.tolist()) - set(found.tolist()))


class Tuner:
    def __init__(self, queries: Sequence[Query], truths: Sequence[Ids], lists: int) -> None:
        self._queries = queries
        self._truths = truths
        self._lists = lists

    def fastest(self, searcher: Searcher, recall: float, *, try_exact: bool) -> Setting:
        """Ranks the refine factors on a sample, to save time, and then finds the probes that all the queries need."""
        sample = Tuner(self._queries[:_SAMPLE], self._truths[:_SAMPLE], self._lists)
        for setting in sample._ranked(searcher, recall, try_exact=try_exact):
            if setting.exact:
                return setting
            # A factor that needs far more probes than on the sample has lost its rank.
            least, most = max(1, setting.probes * 3 // 4), min(2 * setting.probes + 1, self._lists)
            if probes := self._fewest_probes(searcher, setting.refine, recall, least, most):
                return Setting(probes, setting.refine)
        raise DisagreementError(f"{searcher.name} does not reach recall {recall} with any setting that was tried")

    def _ranked(self, searcher: Searcher, recall: float, *, try_exact: bool) -> list[Setting]:
        """The fewest probes for each refine factor, the fastest first."""
        settings = [Setting(exact=True)] if try_exact and searcher.has_exact else []
        probes = 1
        for refine in searcher.refines:
            # Less refining never needs fewer probes, so each search starts where the last one ended.
            if found := self._fewest_probes(searcher, refine, recall, probes, self._lists):
                probes = found
                settings.append(Setting(probes, refine))
        if not settings:
            raise DisagreementError(f"{searcher.name} does not reach recall {recall} with every list probed")
        engines = {str(setting): partial(searcher.search, setting) for setting in settings}
        times = race(engines, partial(next, cycle(self._queries)), _TRIAL, 0, unchecked).figures
        return sorted(settings, key=lambda setting: times[str(setting)])

    def _fewest_probes(
        self, searcher: Searcher, refine: int | None, recall: float, least: int, most: int
    ) -> int | None:
        """Takes doubling strides before it bisects, since many probes are slow to try."""

        def enough(probes: int) -> bool:
            return self._reaches(searcher, Setting(probes, refine), recall)

        too_few, probes, stride = least - 1, least, _step(least)
        while not enough(probes):
            if probes == most:
                return None
            too_few, probes, stride = probes, min(probes + stride, most), 2 * stride
        between = range(too_few + _step(too_few), probes, _step(too_few))
        return [*between, probes][bisect.bisect_left(between, True, key=enough)]

    def _reaches(self, searcher: Searcher, setting: Setting, recall: float) -> bool:
        spare = round((1 - recall) * NEIGHBOURS * len(self._queries))
        for query, truth in zip(self._queries, self._truths, strict=True):
            call = searcher.search(setting, query)
            spare -= missed(call.answer(call.run()), truth)
            if spare < 0:
                return False
        return True


def _step(probes: int) -> int:
    """About 3%, since a finer step changes no time that can be measured."""
    return max(1, probes // 32)
