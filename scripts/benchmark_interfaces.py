"""Times five-fold lasso cross-validation through the function, the estimator and the command, beside scikit-learn.

The command and scikit-learn's script each start a process and read a CSV file. The command's second run finds its
compiled code in a cache. Every library runs at its own defaults.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from benchmark_race import milliseconds, print_header, print_row
from benchmark_selection import data, timed
from sklearn.linear_model import LassoCV

import regjax as rj
from regjax.sklearn import RegressorCV

SHAPES = [(500, 20), (100_000, 100), (300, 5_000)]
SCRIPT = """
import sys, pandas, sklearn.linear_model
X = pandas.read_csv(sys.argv[1])
y = X.pop("y")
sklearn.linear_model.LassoCV().fit((X - X.mean()) / X.std(), y)
"""


def process(folder: str, *arguments: str) -> str:
    start, environment = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "cache"))}
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)
    return f"{time.perf_counter() - start:.1f}"


def row(n: int, p: int) -> list[str]:
    X, y = data(n, p)
    frame = pd.DataFrame(X).add_prefix("x")
    calls = [
        lambda: rj.cross_validate(X, y).mean,
        lambda: RegressorCV().fit(frame, y).coef_,
        lambda: LassoCV().fit(X, y).coef_,
    ]
    cells = [milliseconds(min(timed(call, 2)[0])) for call in calls]
    with tempfile.TemporaryDirectory() as folder:
        frame.assign(y=y).to_csv(Path(folder, "table.csv"), index=False, float_format="%.6g")
        command = ["-m", "regjax", "fit", "table.csv", "--target", "y"]
        runs = [command, command, [*command, "--no-figures"], ["-c", SCRIPT, "table.csv"]]
        return cells + [process(folder, *run) for run in runs]


if __name__ == "__main__":
    calls = ["`cross_validate`, ms", "`RegressorCV` on a frame, ms", "`LassoCV`, ms"]
    print_header("data", *calls, "`regjax fit`, s", "again, s", "with `--no-figures`, s", "scikit-learn's script, s")
    for n, p in SHAPES:
        print_row(f"{n:,}×{p:,}", *row(n, p))
