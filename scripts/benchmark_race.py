"""Times libraries on one job at equal accuracy, each in a process of its own, from NumPy arrays to NumPy arrays.

regjax runs at its defaults. A peer gets the loosest tolerance at which its objective is within 1e-6 of the null model's
of the minimum, at every strength. A non-convex objective has no known minimum, so there each library must come that
close to the stationary point which it reaches itself at a tight tolerance. A peer's BLAS and OpenMP get one thread or
all of them, whichever is faster.
"""

import argparse
import select
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from benchmark_jobs import OUTPUTS, Job
from scipy import sparse

HERE = Path(__file__).parent
LOOSEST = {"regjax": 0, "sklearn": 1e-2, "skglm": 1e-2, "glum": 1e-2, "glmnet": 1e-6, "adelie": 1e-7}
TIGHT = {"regjax": 1e-10, "sklearn": 1e-10, "skglm": 1e-8, "glum": 1e-8, "glmnet": 1e-13, "adelie": 1e-15}
PATIENCE = 120  # seconds for a call that compiles
GRACE = 4  # seconds past its limit, after which a library that is deep in compiled code is killed


def add_peers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--glmnet", metavar="RSCRIPT", help="an Rscript that has glmnet 5")
    parser.add_argument("--adelie", metavar="PYTHON", help="a Python that has adelie, which needs NumPy 1")
    parser.add_argument("--limit", type=float, default=3, help="seconds for one call of a peer")


def commands(options: argparse.Namespace) -> dict[str, tuple]:
    """How to start each library that is at hand."""
    programs = {"regjax": sys.executable, "sklearn": sys.executable} | vars(options)
    return {
        name: (
            programs[name],
            *([HERE / "benchmark_peer.R"] if name == "glmnet" else [HERE / "benchmark_peer.py", name]),
        )
        for name in LOOSEST
        if programs.get(name)
    }


_RUNNING: dict[tuple, subprocess.Popen] = {}
"""One process for all of a library's jobs, because skglm compiles for many seconds. It ends when its input closes."""


def _ask(command: tuple, request: str, limit: float) -> float:
    if command not in _RUNNING:
        _RUNNING[command] = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process = _RUNNING[command]
    print(request, file=process.stdin, flush=True)
    if not select.select([process.stdout], [], [], limit + GRACE)[0]:
        _RUNNING.pop(command).kill()
        return np.inf
    if not (reply := process.stdout.readline()):
        sys.exit(f"{' '.join(map(str, command))} failed on {request}")
    return float(reply)


@dataclass
class Timing:
    """Seconds, which are infinite for a library that is too slow or never accurate."""

    first: float = np.inf
    best: float = np.inf
    compiling: float = 0.0
    """XLA's part of regjax's first call."""


class Race:
    """The minimum is the least objective that any library has reached, starting with the first tight fit to finish."""

    def __init__(self, job: Job, lams: np.ndarray, libraries: dict[str, tuple], limit: float) -> None:
        self.job, self.lams, self.libraries, self.limit = job, lams, libraries, limit
        self.least = np.full(len(lams), np.inf)
        self._tight: dict[str, np.ndarray | None] = {}
        self._temporary = tempfile.TemporaryDirectory()
        self.folder, X = Path(self._temporary.name), job.X
        parts = {"data": X.data, "indices": X.indices, "indptr": X.indptr} if sparse.issparse(X) else {"X": X}
        for file, array in (parts | {"shape": X.shape, "y": job.y, "lams": lams}).items():
            np.asarray(array, float).tofile(self.folder / file)

    def _call(self, library: str, tol: float, limit: float, folds: int = 0, count: int = 0, threads: int = 1) -> float:
        """The seconds for one call, on the first `count` strengths if that is given. No threads means all."""
        words = self.job.loss, self.job.penalty, tol, folds, count or len(self.lams), limit, self.folder, threads
        return _ask(self.libraries[library], "\t".join(map(str, words)), limit)

    def _fits(self, seconds: float) -> np.ndarray | None:
        """The last answer, unless it ran out of time or stopped short of the end of the grid."""
        shape = len(self.lams), 1 + self.job.X.shape[1], *[OUTPUTS] * (self.job.loss in ("mgaussian", "multinomial"))
        if seconds == np.inf or len(found := np.fromfile(self.folder / "answer")) != np.prod(shape):
            return None
        return found.reshape(shape)

    def tight(self, library: str) -> np.ndarray | None:
        if library not in self._tight:
            limit = PATIENCE if library == "regjax" else 3 * self.limit
            fits = self._tight[library] = self._fits(self._call(library, TIGHT[library], limit))
            if fits is not None:
                self.least = np.fmin(self.least, self.job.objective(self.lams, fits))
        return self._tight[library]

    def _accurate(self, library: str, fits: np.ndarray | None) -> bool:
        judges = self.libraries if self.job.convex else [library]
        tight = next((found for judge in judges if (found := self.tight(judge)) is not None), None)
        if fits is None or tight is None:
            return False
        least = self.least if self.job.convex else self.job.objective(self.lams, tight)
        return bool(np.all(self.job.objective(self.lams, fits) - least <= 1e-6 * least[0]))

    def timed(self, library: str, folds: int = 0, to_beat: float = np.inf) -> Timing:
        """A peer is given up as soon as one call takes longer than the limit, or than three times `to_beat`."""
        if library == "regjax":
            limit, tols, first = PATIENCE, [0], self._call(library, 0, PATIENCE, folds)
        else:
            limit, tols = min(self.limit, 3 * to_beat), LOOSEST[library] * 0.1 ** np.arange(7)
            first = self._call(library, 1e-4, PATIENCE, count=5)
        compiling = np.fromfile(self.folder / "compiling")[0] if library == "regjax" else 0.0
        for tol in tols:
            seconds = self._call(library, tol, limit)
            if seconds > limit:
                break
            if self._accurate(library, self._fits(seconds)):
                times = [self._call(library, tol, limit, folds) if folds else seconds]
                times.append(self._call(library, tol, min(limit, 2 * times[0] + 1), folds, threads=0))
                threads = int(times[0] < times[1])
                while len(times) < 6 and sum(times) < 1:
                    times.append(self._call(library, tol, limit, folds, threads=threads))
                return Timing(first, min(times), compiling)
        return Timing(first)


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.{int(seconds < 0.1)}f}" if np.isfinite(seconds) else "over the limit"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_mean(ratios: list[float]) -> None:
    finite = [ratio for ratio in ratios if np.isfinite(ratio)]
    if finite:
        print(f"\nGeometric mean, where a peer finished: {np.prod(finite) ** (1 / len(finite)):.1f}")
