import io
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest

from experiments import tables

FEATURES = pd.DataFrame(np.arange(30_000 * 23).reshape(-1, 23) % 7, columns=[f"x{j}" for j in range(1, 24)])
TARGET = pd.Series(["0", "1"] * 15_000, dtype="category", name="y")


@pytest.fixture(autouse=True)
def fetch(monkeypatch):
    """Stands in for OpenML, so that no test reaches the network."""
    mock = Mock(return_value=SimpleNamespace(data=FEATURES, target=TARGET))
    monkeypatch.setattr("sklearn.datasets.fetch_openml", mock)
    monkeypatch.setattr("socket.setdefaulttimeout", Mock())
    monkeypatch.setattr("sys.argv", ["experiment"])
    return mock


def test_without_a_file_the_credit_data_come_from_openml(fetch):
    X, y = tables.credit()
    assert fetch.call_args.kwargs["data_id"] == 42477
    np.testing.assert_array_equal(X, FEATURES)
    np.testing.assert_array_equal(y, [0, 1] * 15_000)


def test_a_file_is_read_without_its_ids_and_nothing_is_downloaded(fetch, monkeypatch, tmp_path):
    pd.concat([FEATURES, TARGET], axis=1).to_csv(tmp_path / "credit.csv", index_label="ID")
    monkeypatch.setattr("sys.argv", ["experiment", str(tmp_path / "credit.csv")])
    np.testing.assert_array_equal(tables.credit()[0], FEATURES)
    fetch.assert_not_called()


@pytest.mark.parametrize("offline", [False, True])
def test_with_neither_the_experiment_says_that_it_was_skipped(fetch, monkeypatch, capsys, offline):
    fetch.side_effect = URLError("no route")
    monkeypatch.setattr("sys.argv", ["experiment", *["--offline"] * offline])
    with pytest.raises(SystemExit) as stop:
        tables.credit()
    assert stop.value.code == 0 and "skipped" in capsys.readouterr().out
    assert fetch.called != offline


@pytest.mark.parametrize(("name", "message"), [("missing.csv", "is not a file"), ("short.csv", "this table has 1")])
def test_a_wrong_file_is_an_error_and_not_a_skip(monkeypatch, tmp_path, capsys, name, message):
    (tmp_path / "short.csv").write_text("a,b\n1,2\n")
    monkeypatch.setattr("sys.argv", ["experiment", str(tmp_path / name)])
    with pytest.raises(SystemExit) as stop:
        tables.credit()
    assert stop.value.code == 2 and message in capsys.readouterr().err


def test_the_books_tab_separated_prostate_file_is_understood(monkeypatch):
    header = "\tlcavol\tlweight\tage\tlbph\tsvi\tlcp\tgleason\tpgg45\tlpsa\ttrain\n"
    lines = (f"{i + 1}\t" + "0.5\t" * 8 + f"{i}\t{'T' if i < 67 else 'F'}\n" for i in range(97))
    monkeypatch.setattr(tables, "PROSTATE_URL", io.StringIO(header + "".join(lines)))
    X, y, train = tables.prostate()
    assert X.shape == (97, 8) and list(y[train]) == list(range(67))
