"""The data that several experiments share: two tiny tables, and two public ones."""

import argparse
import socket
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

VALLEY = np.array([[2.0, 2], [2, 2], [1, -1], [1, -1]]), np.array([4.0, 4, -1, -1])
"""Its mean half squared error has a Hessian with eigenvalues 1 and 4."""
ORTHOGONAL = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]]), np.array([3.7, 1.1, -1.3, -3.5])
"""XᵀX = 4I and Xᵀy = (9.6, 4.8)."""

CREDIT_ID = 42477
PROSTATE_URL = "https://hastie.su.domains/ElemStatLearn/datasets/prostate.data"


def credit() -> tuple[np.ndarray, np.ndarray]:
    """Yeh and Lien's (2009) 30,000 card holders, from the UCI repository under CC BY 4.0: 23 features and the target.

    A file is a CSV with the features in order and the target last. A column of IDs before them is left out.
    """

    def download() -> pd.DataFrame:
        from sklearn.datasets import fetch_openml

        found = fetch_openml(data_id=CREDIT_ID, as_frame=True, n_retries=1, delay=0.1)
        return pd.concat([found.data, found.target], axis=1)

    table = obtain("credit", download, rows=30_000).iloc[:, -24:].astype(float).to_numpy()
    return table[:, :-1], table[:, -1]


def prostate() -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
    """Stamey et al.'s (1989) 97 patients: 8 features, the target, and which rows the book trains on.

    A file is a CSV with the columns lcavol to pgg45, lpsa and train.
    """
    table = obtain("prostate", lambda: pd.read_csv(PROSTATE_URL, sep="\t"), rows=97)
    return table.loc[:, "lcavol":"pgg45"], table["lpsa"], table["train"].isin([1, "T"]).to_numpy()


def obtain(name: str, download: Callable[[], pd.DataFrame], rows: int) -> pd.DataFrame:
    """The file named on the command line, or else the download. With neither, the experiment is skipped."""
    parser = argparse.ArgumentParser(description=f"An experiment on the {name} data.")
    parser.add_argument("path", nargs="?", type=Path, help="a CSV file. Without one the data are downloaded")
    parser.add_argument("--offline", action="store_true", help="never download")
    options = parser.parse_args()
    if options.path:
        if not options.path.is_file():
            parser.error(f"{options.path} is not a file")
        table = pd.read_csv(options.path)
    elif options.offline:
        skip(name, "downloads are off")
    else:
        socket.setdefaulttimeout(10)  # neither loader takes a timeout
        try:
            table = download()
        except OSError as error:
            skip(name, f"the download failed ({error})")
    if len(table) != rows:
        parser.error(f"the {name} data have {rows} rows, but this table has {len(table)}")
    return table


def skip(name: str, reason: str) -> None:
    print(f"\nThe {name} experiment was skipped: no file was given, and {reason}.")
    sys.exit(0)
