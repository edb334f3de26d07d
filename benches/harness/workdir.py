"""The folder that keeps generated tables and each engine's copy of them between runs."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from benches.harness.machine import version

DEFAULT_ROOT = Path.home() / ".cache" / "pilum" / "bench"

_READ_SIZE = 1 << 24
_LEAST_LINKED_SIZE = 1 << 20


class WorkDir:
    def __init__(self, root: Path) -> None:
        self._in_use: set[Path] = set()
        self._root = root.expanduser().resolve()

    def read_again(self) -> None:
        """Reads the copies in use through again, since a system may drop files that lay idle from its cache."""
        for folder in self._in_use:
            _read_through(folder)

    def cached(self, name: str, build: Callable[[Path], object], *, rebuild: bool = False) -> Path:
        """The path of `name`, which `build` creates unless an earlier run finished doing so.

        The files are flushed and read once, so that no timing meets their writeback or a cold disk.
        """
        folder = self._root / name
        path, finished = folder / "copy", folder / "finished"
        if rebuild or not finished.exists():
            print(f"building {name}", file=sys.stderr)
            finished.unlink(missing_ok=True)
            build(_emptied(folder) / path.name)
            os.sync()
            finished.touch()
            # The other engines' copies lay idle meanwhile, and are about to be timed beside this one.
            self.read_again()
        _read_through(folder)
        self._in_use.add(folder)
        return path

    def scratch(self, name: str) -> Path:
        """A path with nothing at it, and no earlier write still on its way to the disk."""
        folder = _emptied(self._root / "scratch" / name)
        os.sync()
        return folder / "copy"

    def clone(self, source: Path, name: str) -> Path:
        """A scratch copy of a dataset, which can be changed and leaves the source as it was."""
        path = shutil.copytree(source, self.scratch(name), copy_function=_link_or_copy)
        os.sync()
        return path

    def remove(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)

    def remove_scratch(self) -> None:
        shutil.rmtree(self._root / "scratch", ignore_errors=True)


class CachedCopies:
    """A peer's copy is kept until the peer's version changes. Pilum's is kept only with `reuse`."""

    def __init__(self, root: Path, *, reuse: bool) -> None:
        self.workdir = WorkDir(root)
        self._reuse = reuse

    def close(self) -> None:
        """Called when the run ends, however it does."""

    def _ours(self, name: str, build: Callable[[Path], object]) -> Path:
        return self.workdir.cached(name, build, rebuild=not self._reuse)

    def _peer(self, package: str, build: Callable[[Path], object], variant: str = "") -> Path:
        return self.workdir.cached(f"{package}-{version(package)}{variant}", build)


def _emptied(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def _link_or_copy(source: str, target: str) -> None:
    """Data and indexes never change, but a small file, such as a hint of the latest version, might in place."""
    (os.link if os.path.getsize(source) >= _LEAST_LINKED_SIZE else shutil.copy2)(source, target)


def _read_through(folder: Path) -> None:
    buffer = bytearray(_READ_SIZE)
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
