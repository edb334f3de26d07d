"""Resident memory, as Linux reports it."""

import os
from pathlib import Path

_RESET_PEAK = "5"


def resident_mib(process: int, *, peak: bool = False) -> float:
    """Linux only. The peak is that of the program, whereas `getrusage` counts the parent that started it too."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return int(status["VmHWM" if peak else "VmRSS"].split()[0]) / 1024


class PeakWatch:
    """Watches this process from now on. The system keeps one peak, so a new watch spoils an earlier one."""

    def __init__(self) -> None:
        self._before: float | None
        try:
            Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
            self._before = resident_mib(os.getpid())
        except OSError:
            self._before = None

    def rise_mib(self) -> float | None:
        """How far the peak is over the size at the start, or `None` on a system that cannot reset the peak."""
        if self._before is None:
            return None
        # The kernel's counts are approximate, so the peak can be a few pages under the start.
        return max(0.0, resident_mib(os.getpid(), peak=True) - self._before)
