"""Races lasso paths of 100 strengths, or their cross-validation, against scikit-learn, glmnet and adelie.

benchmark_race.py says how the libraries are held to equal accuracy.
"""

import argparse

from benchmark_jobs import Job, simulated, standardised
from benchmark_race import Race, add_peers, commands, milliseconds, print_header, print_mean, print_row
from sklearn import datasets


def odd_digits() -> Job:
    X, digit = datasets.load_digits(return_X_y=True)
    return standardised(X, digit % 2, "binomial")


JOBS = {
    "diabetes": lambda: standardised(*datasets.load_diabetes(return_X_y=True), "gaussian"),
    "tall": lambda: simulated(50_000, 200, "gaussian", 0.7, 40),
    "square": lambda: simulated(800, 800, "gaussian", 0.9, 200),
    "wide": lambda: simulated(200, 30_000, "gaussian", 0.3, 15),
    "digits": odd_digits,
    "logistic-tall": lambda: simulated(20_000, 80, "binomial", 0.7, 20),
    "logistic-wide": lambda: simulated(150, 5_000, "binomial", 0.3, 10),
    "poisson": lambda: simulated(5_000, 150, "poisson", 0.7, 20),
}


def run(name: str, libraries: dict[str, tuple], folds: int, limit: float) -> float:
    """Prints one row of the table, and returns the fastest accurate peer's time over regjax's."""
    job = JOBS[name]()
    n, p = job.X.shape
    race = Race(job, job.grid(1e-3 if n > p else 1e-2), libraries, limit)
    ours, *peers = timings = [race.timed(library, folds) for library in libraries]
    ratio = min(peer.best for peer in peers) / ours.best
    first = f"{ours.first:.1f} ({ours.compiling:.1f})"
    print_row(f"{name} {n:,}×{p:,}", first, *(milliseconds(t.best) for t in timings), f"{ratio:.1f}")
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--folds", type=int, default=0, help="cross-validate with this many folds")
    add_peers(parser)
    options = parser.parse_args()
    libraries = commands(options)
    print_header("job", "regjax's first call (XLA's part), s", *(f"{library}, ms" for library in libraries), "ratio")
    print_mean([run(name, libraries, options.folds, options.limit) for name in options.jobs])
