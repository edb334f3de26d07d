"""Queries that went through the proxy, and the row of the report that they make."""

from dataclasses import dataclass

from benches.harness.markdown import number, table
from benches.harness.measurement import summarise
from benches.harness.rows import Figure
from benches.remote.proxy import Request, rounds

# The seconds by which the proxy delays each request.
DELAY = 0.030
# The proxy needs more than `DELAY` to accept several hundred requests, so it counts those that were sent together as
# several rounds. Within this delay it accepts them all.
LONG_DELAY = 2.0


@dataclass(frozen=True)
class Trial:
    seconds: float
    rise_mib: float | None
    requests: list[Request]


def rounds_figure(work: str, trials: list[Trial], most: int | None, delay: float = DELAY) -> Figure:
    middle = sorted(trials, key=lambda trial: rounds(trial.requests))[len(trials) // 2].requests
    timed = summarise({"Pilum": [1000 * t.seconds for t in trials]}, {"Pilum": [t.rise_mib for t in trials]})
    kibibytes = sum(request.reply_bytes for request in middle) / 1024
    basis = (
        f"{number(timed.figures['Pilum'])} ms at {delay * 1000:,.0f} ms a request; {len(middle):,} requests; "
        f"{number(kibibytes)} KiB"
    )
    missed = most is not None and rounds(middle) > most
    details = f"{work}:\n\n{_listed(middle)}" if missed else ""
    return Figure(f"rounds for {work}", rounds(middle), "", most, basis, details, timed)


def _listed(requests: list[Request]) -> str:
    rows = ([str(r.round), f"{r.method} {r.path}", r.headers.get("range", ""), f"{r.reply_bytes:,}"] for r in requests)
    return table(["Round", "Request", "Range", "Bytes"], rows)
