import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit, softmax

import regjax as rj
from regjax.cli import main

MODELS = Path(__file__).parents[1] / "saving" / "version_1"
# eta = −0.75 − 0.125·income + 0.5·(region is 01) − 1.5·(region is 10) + 0.25·(since is 2024-02-29)
LOANS = json.loads((MODELS / "logistic.json").read_text())
CLEAN = "ID,income,region,since\n007,2.5,01,2020-01-01\n008,-16,02,2024-02-29\n009,8,10,2024-02-29\n"
ETA = [-0.5625, 1.5, -3.0]


@pytest.fixture
def predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def predict(content, *options, model=LOANS):
        Path("model.json").write_text(model if isinstance(model, str) else json.dumps(model))
        name = "new.csv" if isinstance(content, str) else "new.parquet"
        Path(name).write_text(content, "utf-8") if isinstance(content, str) else content.to_parquet(name)
        return CliRunner().invoke(main, ["predict", "model.json", name, *options], catch_exceptions=False)

    return predict


def table_of(result):
    assert result.exit_code == 0, result.stderr
    table = pd.read_csv(io.StringIO(result.stdout), dtype=str)
    return table.astype({name: float for name in table if name.startswith(("row", "link", "prediction", "prob"))})


def test_every_row_gets_its_number_its_kept_columns_its_class_and_its_probability(predict):
    table = table_of(predict(CLEAN, "--keep", "id"))
    assert table.to_dict("list") == {
        "row": [2, 3, 4],
        "ID": ["007", "008", "009"],
        "predicted_class": ["paid", "unpaid", "paid"],
        "probability_unpaid": pytest.approx(expit(ETA), rel=1e-15),
    }
    assert json.loads(predict(CLEAN, "--keep", "ID", "--json").stdout)["predictions"] == table.to_dict("records")


@pytest.mark.parametrize(
    "content",
    [
        "Applicants\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",01,", ",1,").replace(",02,", ",2.0,").upper(),
        pd.read_csv(io.StringIO(CLEAN), dtype=str).iloc[:, ::-1].assign(state="", x="?").to_csv(),
        pd.read_csv(io.StringIO(CLEAN)),
    ],
    ids=["decimal commas", "codes as a spreadsheet saves them", "other columns in another order", "Parquet"],
)
def test_a_table_as_people_save_it_gives_the_same_predictions(predict, content):
    assert table_of(predict(content, "--link")).link.tolist() == ETA


def test_an_ambiguous_number_is_read_as_in_the_models_table_only_if_the_separator_is_the_same(predict):
    content = "income;region;since\n1.000;02;2020-01-01\n"
    result = predict(content, "--link")
    assert table_of(result).link.tolist() == [-0.75 - 125]
    assert "'1.000' is 1000, since the model's own table had a decimal comma" in result.stderr
    assert table_of(predict(content.replace(";", ","), "--link")).link.tolist() == [-0.875]
    assert "Pass --decimal" in predict(content.replace(";", "\t")).stderr


def test_a_gap_or_a_new_level_stops_unless_allowed_and_then_keeps_its_row(predict):
    content = CLEAN + "\n010,NA,01,2020-01-01\n011,1,99,2020-01-01\n012,2.5,01,2020-01-01\n"
    assert "'income' has no value in row 6. Correct that, or pass --allow-missing" in predict(content).stderr
    result = predict(content, "--allow-missing", "--link")
    np.testing.assert_array_equal(table_of(result), np.c_[[2, 3, 4, 6, 7, 8], [*ETA, np.nan, np.nan, ETA[0]]])
    assert "has '99', where the model knows only '01', '02', '10', in row 7" in result.stderr
    assert "Skipped 1 blank row: 5" in result.stderr
    rows = json.loads(predict("income,region,since\n1,,\n", "--allow-missing", "--json").stdout)["predictions"]
    assert rows == [{"row": 2, "predicted_class": None, "probability_unpaid": None}]


def test_no_text_becomes_a_formula(predict):
    content = CLEAN.replace("ID", "@ID").replace("007", "=1+1").replace("008", "-8").replace("009", "-A1")
    table = table_of(predict(content, "--keep", "@ID", model=LOANS | {"classes": ["+paid", "-1"]}))
    assert table["'@ID"].tolist() == ["'=1+1", "-8", "'-A1"]
    assert table.predicted_class.tolist() == ["'+paid", "-1", "'+paid"]


def test_a_long_code_in_parquet_is_kept_exactly(predict):
    frame = pd.read_csv(io.StringIO(CLEAN)).assign(ID=pd.array([2**62 + 1, None, 3]))
    assert table_of(predict(frame, "--keep", "ID")).ID.fillna("").tolist() == [str(2**62 + 1), "", "3"]


def test_several_classes_each_get_a_column(predict):
    table = table_of(predict("b,a\n5,2\n", model=(MODELS / "multinomial.json").read_text()))
    assert list(table) == ["row", "predicted_class", "probability_3", "probability_5", "probability_10"]
    assert table.iloc[0].tolist() == pytest.approx([2, "3", *softmax([2.5, -0.5, -2])])


def test_a_model_fitted_on_an_array_reads_x0_even_alone_with_a_decimal_comma(predict):
    table = table_of(predict("x0\n0,5\n2\n", model=(MODELS / "tweedie.json").read_text()))
    assert table.prediction.tolist() == pytest.approx(np.exp([0.625, 1]))


def test_the_model_that_fit_saves_predicts_its_own_coefficients_with_its_offset(predict):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(80, 3)), columns=["a", "b", "known"]).assign(zip=["01", "1"] * 40)
    frame["y"] = frame.a + frame.known + (frame.zip == "1") + 0.1 * random.normal(size=80)
    frame.to_csv("old.csv", sep=";", decimal=",", index=False)
    options = "fit old.csv -t y --offset known --categorical zip --save saved.json --no-figures --no-cache --json"
    record = json.loads(CliRunner().invoke(main, options).stdout)
    found = table_of(predict(Path("old.csv").read_text(), model=Path("saved.json").read_text())).prediction
    terms = {"a": frame.a, "b": frame.b, "zip=01": frame.zip == "01", "zip=1": frame.zip == "1"}
    expected = record["intercept"] + frame.known + sum(terms[name] * coef for name, coef in record["coef"].items())
    np.testing.assert_allclose(found, expected, atol=1e-14)
    assert found.tolist() == rj.load("saved.json").predict(frame, frame.known).tolist()


@pytest.mark.parametrize(
    ("content", "options", "model", "message"),
    [
        (CLEAN.replace("income", "incomes"), [], LOANS, "names 'income', which is not a column. Did you mean"),
        (CLEAN.replace("-16", "$16"), [], LOANS, "'income' should hold numbers, but has '$16' in row 3"),
        (CLEAN.replace("ID", "income"), [], LOANS, "more than one column is named 'income'"),
        (CLEAN.replace("ID", "row"), ["--keep", "row"], LOANS, "also a column of the output"),
        (CLEAN, [], json.dumps(LOANS).replace('"since"', '"Region"'), "'region', 'Region', but the table has only"),
        (CLEAN, ["--offset", "ID"], LOANS, "fitted without one"),
        (CLEAN, [], LOANS | {"needs_offset": True}, "Name its column with --offset"),
        (CLEAN, ["-o", "new.csv", "--overwrite"], LOANS, "is an input of this command"),
        (CLEAN, ["-o", "model.json", "--overwrite"], LOANS, "is an input of this command"),
        (CLEAN, [], LOANS | {"kind": "path"}, "holds a whole path"),
        (CLEAN, [], LOANS | {"table": {"decimal": {"income": []}}}, "in 'table', 'decimal' must"),
        (CLEAN, [], CLEAN, "is not a regjax model"),
        ("x0\n1\n1e9\n", [], (MODELS / "tweedie.json").read_text(), "the prediction for row 3 is not finite"),
    ],
    ids=range(13),
)
def test_what_cannot_be_predicted_ends_in_a_message_and_no_output(predict, content, options, model, message):
    result = predict(content, *options, model=model)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
