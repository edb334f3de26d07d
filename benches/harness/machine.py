"""The software and hardware that a run was made on."""

import os
import platform
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path


def describe(packages: Iterable[str]) -> str:
    """Markdown list items. Call it before the run, while the load is still that of other programs."""
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / (1 << 30)
    return (
        f"- Versions: {versions}, Python {platform.python_version()}\n"
        f"- Hardware: {_processor()}, {cores()} cores, {memory:.0f} GiB, {platform.system()} {platform.machine()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start"
    )


def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unversioned"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def resident_mib(process: int, *, peak: bool = False) -> float:
    """Linux only. The peak is that of the program, whereas `getrusage` counts the parent that started it too."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return int(status["VmHWM" if peak else "VmRSS"].split()[0]) / 1024


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.processor() or "unknown processor")
