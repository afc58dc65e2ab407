import datetime
import decimal
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import linear_model

import regjax as rj
from regjax.penalties import Lasso, Ridge

N = 60
random = np.random.default_rng(0)
AREA, AGE = random.normal(80, 20, N), random.integers(1, 50, N)
TOWN = random.choice(["Bern", "Chur", "Zug"], N, p=[0.5, 0.35, 0.15])
Y = 0.05 * AREA - 0.04 * AGE + 2.0 * (TOWN == "Bern") - 1.0 * (TOWN == "Zug") + random.normal(0, 0.3, N)
DATA = {"area": AREA, "town": TOWN.tolist(), "age": AGE}
MATRIX = np.column_stack([AREA, TOWN == "Bern", TOWN == "Chur", TOWN == "Zug", AGE])
NUMERIC = np.array([True, False, False, False, True])
NAMES = ("area", "town=Bern", "town=Chur", "town=Zug", "age")

both = pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


@both
def test_a_text_column_keeps_all_its_levels_unscaled(Frame):
    scale = np.where(NUMERIC, MATRIX.std(axis=0), 1)
    peer = linear_model.Ridge(alpha=0.1 * N).fit(MATRIX / scale, Y)
    fit = rj.fit(Frame(DATA), Y, 0.1, penalty=Ridge())
    assert fit.names == NAMES
    close(fit.coef, peer.coef_ / scale)
    close(fit.predict(Frame(DATA)), peer.predict(MATRIX / scale))


@pytest.mark.parametrize("order", [["Zug", "Bern", "Chur"], ["Chur", "Zug", "Bern"]])
def test_no_prediction_depends_on_the_order_of_the_levels(order):
    expected = rj.fit(pd.DataFrame(DATA), Y, 0.02).predict(pd.DataFrame(DATA))
    for frame in (
        pd.DataFrame(DATA | {"town": pd.Categorical(TOWN, order)}),
        pl.DataFrame(DATA).cast({"town": pl.Enum(order)}),
    ):
        fit = rj.fit(frame, Y, 0.02)
        assert fit.names[1:4] == tuple(f"town={level}" for level in order)
        close(fit.predict(frame), expected)


def test_every_way_of_storing_the_same_table_gives_the_same_fit():
    table, expected = pd.DataFrame(DATA), rj.fit(MATRIX, Y, 0.02, standardize=NUMERIC).coef
    for frame in (
        table.astype(object),
        table.convert_dtypes(),
        table.convert_dtypes(dtype_backend="pyarrow"),
        table.astype({"town": "category"}).set_axis(np.arange(N)[::-1]),
        table.assign(age=[decimal.Decimal(int(age)) for age in AGE]),
        pl.DataFrame(DATA).cast({"town": pl.Categorical, "age": pl.Decimal(10, 2)}),
        pl.DataFrame(DATA).cast({"town": pl.Categorical}).to_pandas(use_pyarrow_extension_array=True),
    ):
        fit = rj.fit(frame, Y, 0.02)
        assert fit.names == NAMES
        close(fit.coef, expected)


@both
def test_a_boolean_column_is_one_number(Frame):
    fit = rj.fit(
        Frame({name: MATRIX[:, j].astype(float if NUMERIC[j] else bool) for j, name in enumerate("abcde")}), Y, 0.3
    )
    assert fit.names == tuple("abcde")
    close(fit.coef, rj.fit(MATRIX, Y, 0.3).coef)


@both
@pytest.mark.parametrize("data", [DATA, dict(zip("abcde", MATRIX.T, strict=True))], ids=["text", "numbers"])
def test_prediction_matches_columns_by_name(Frame, data):
    fit = rj.fit(pd.DataFrame(data), Y, 0.02)
    shuffled = Frame({"when": [datetime.date(2020, 1, 1)] * N} | dict(reversed(data.items())))
    close(fit.predict(shuffled), MATRIX @ fit.coef + fit.intercept)
    last = list(data)[-1]
    with pytest.raises(ValueError, match=f"lacks columns .* '{last}'"):
        fit.predict(Frame({name: values for name, values in data.items() if name != last}))


@both
def test_new_rows_need_not_have_every_level(Frame):
    fit = rj.fit(Frame(DATA), Y, 0.02)
    one = Frame({"area": [70.0], "town": ["Zug"], "age": [3]})
    close(fit.predict(one), [fit.intercept + np.array([70, 0, 0, 1, 3]) @ fit.coef])


def test_numeric_codes_declared_categorical_are_matched_by_value():
    codes = np.searchsorted(["Bern", "Chur", "Zug"], TOWN) * 10
    fit = rj.fit(pd.DataFrame(DATA | {"town": pd.Categorical(codes)}), Y, 0.02)
    assert fit.names[1:4] == ("town=0", "town=10", "town=20")
    close(fit.predict(pl.DataFrame(DATA | {"town": codes.astype(float)})), MATRIX @ fit.coef + fit.intercept)


def test_a_declared_level_without_rows_has_no_effect():
    towns = pd.Categorical(np.where(TOWN == "Zug", "Chur", TOWN), ["Bern", "Chur", "Zug"])
    fit = rj.fit(pd.DataFrame(DATA | {"town": towns}), Y, 0.1, penalty=Ridge())
    assert fit.names == NAMES
    close(fit.coef[3], 0)


@both
def test_prediction_refuses_what_the_model_cannot_read(Frame):
    fit = rj.fit(Frame(DATA), Y, 0.02)
    with pytest.raises(ValueError, match=r"'town' of X has the level 'Sion' at row 1, .* 'Bern', 'Chur', 'Zug'"):
        fit.predict(Frame({"area": [1, 2], "town": ["Zug", "Sion"], "age": [1, 2]}))
    with pytest.raises(ValueError, match="'age' of X holds text"):
        fit.predict(Frame({"area": [1], "town": ["Zug"], "age": ["old"]}))
    with pytest.raises(ValueError, match="X must be a frame"):
        fit.predict(np.ones((2, 3)))


def test_a_level_that_one_fold_holds_out_entirely_is_still_known():
    towns, folds = np.where(TOWN == "Zug", "Chur", TOWN), np.arange(N) % 3
    towns[0] = "Zug"
    matrix = np.column_stack([AREA, towns == "Bern", towns == "Chur", towns == "Zug", AGE])
    cv = rj.cross_validate(pd.DataFrame(DATA | {"town": towns}), Y, [0.1], folds, penalty=Ridge())
    for k in range(3):
        train = folds != k
        scaled = matrix / np.where(NUMERIC, matrix[train].std(axis=0), 1)
        peer = linear_model.Ridge(alpha=0.1 * train.sum()).fit(scaled[train], Y[train])
        close(cv.scores[k, 0], np.mean((Y - peer.predict(scaled))[~train] ** 2))


@both
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*TOWN[:7], None, *TOWN[8:]], "'odd' of X has a missing value at row 7"),
        ([*AGE[:7].tolist(), None, *AGE[8:].tolist()], "NaN at row 7, column 'odd'"),
        ([True] * 7 + [None] + [False] * (N - 8), "NaN at row 7, column 'odd'"),
        ([f"customer {i}" for i in range(N)], "'odd' of X looks like an identifier .* 60 different values"),
        ([datetime.date(2020, 1, 1 + i % 3) for i in range(N)], "'odd' of X holds dates"),
        ([datetime.datetime(2020, 1, 1 + i % 3) for i in range(N)], "'odd' of X holds dates"),
        ([datetime.timedelta(i) for i in range(N)], "'odd' of X holds dates or times"),
        ([f"2020-01-0{1 + i % 3}" for i in range(N)], "'odd' of X holds dates .* '2020-01-01'"),
        (["?"] + [f"{i % 4}.5" for i in range(1, N)], "'odd' of X holds numbers written as text"),
        ([[1, 2]] * N, "'odd' of X must hold either real numbers or text"),
    ],
)
def test_a_column_that_is_neither_numbers_nor_levels_is_refused_by_name(Frame, values, message):
    with pytest.raises(ValueError, match=message):
        rj.fit(Frame(DATA | {"odd": values}), Y, 0.02)


def test_indicators_that_would_fill_the_memory_are_refused():
    with pytest.raises(ValueError, match=r"'id' of X has 30000 levels, .* 6\.7 GiB"):
        rj.fit(pd.DataFrame({"id": pd.Categorical(range(30_000))}), np.zeros(30_000), 0.1)


@both
def test_a_frame_with_no_rows_is_refused(Frame):
    with pytest.raises(ValueError, match="X has no rows"):
        rj.fit(Frame(DATA)[:0], Y[:0], 0.1)


def test_names_that_collide_are_refused():
    with pytest.raises(ValueError, match="more than one column named 'town=Zug'"):
        rj.fit(pd.DataFrame(DATA | {"town=Zug": AGE}), Y, 0.02)
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        rj.fit(pd.DataFrame(MATRIX, columns=list("abcda")), Y, 0.02)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"penalty": Lasso(factors=[1, 3, 2])}, {"penalty": Lasso(factors=[1, 3, 3, 3, 2])}),
        ({"penalty": Lasso(factors={"age": 2, "town": 3})}, {"penalty": Lasso(factors=[1, 3, 3, 3, 2])}),
        ({"penalty": Lasso(factors=pd.Series({"age": 2, "town": 3}))}, {"penalty": Lasso(factors=[1, 3, 3, 3, 2])}),
        ({"penalty": Lasso(factors={"town=Zug": np.inf, "town": 3})}, {"penalty": Lasso(factors=[1, 3, 3, np.inf, 1])}),
        ({"bounds": ([0, -0.5, -1], None)}, {"bounds": ([0, -0.5, -0.5, -0.5, -1], None)}),
        ({"bounds": (None, {"town": 0.5})}, {"bounds": (None, [np.inf, 0.5, 0.5, 0.5, np.inf])}),
        ({"bounds": {"age": (0, None)}}, {"bounds": ([-np.inf] * 4 + [0], None)}),
        ({"standardize": False}, {"standardize": False}),
        ({"standardize": [False, True, True]}, {"standardize": [False, True, True, True, True]}),
        ({"standardize": {"age": False}}, {"standardize": [True, False, False, False, False]}),
    ],
)
def test_a_setting_for_a_column_covers_its_levels(given, meant):
    close(
        rj.fit(pd.DataFrame(DATA), Y, 0.02, **given).coef,
        rj.fit(MATRIX, Y, 0.02, **{"standardize": NUMERIC} | meant).coef,
    )


def test_an_unpenalised_categorical_column_fits_each_level_its_mean():
    frame = pd.DataFrame(DATA)
    fit = rj.fit(frame, Y, 100.0, penalty=Lasso(factors={"town": 0}))
    close(fit.predict(frame), pd.Series(Y).groupby(TOWN).transform("mean"))


def test_a_factor_given_by_name_can_be_traced():
    frame = pd.DataFrame(DATA)
    traced = jax.jit(lambda factor: rj.fit(frame, Y, 0.1, penalty=Ridge(factors={"town": factor})).coef)(3.0)
    close(traced, rj.fit(frame, Y, 0.1, penalty=Ridge(factors=[1, 3, 1])).coef)


@pytest.mark.parametrize(
    ("X", "keywords", "message"),
    [
        (pd.DataFrame(DATA), {"penalty": Lasso(factors={"twn": 0})}, "factors names 'twn'.* Did you mean 'town'"),
        (pd.DataFrame(DATA), {"penalty": Lasso(factors=[1, 1])}, "factors has length 2, but X has 3 columns, or 5"),
        (pd.DataFrame(DATA), {"bounds": {"age": 0}}, "dict of pairs"),
        (pd.DataFrame(DATA), {"bounds": ({"age": [0, 1]}, None)}, "bounds for 'age' must be one value"),
        (pd.DataFrame(DATA), {"standardize": {"age": 2}}, "standardize must be True, False"),
        (MATRIX, {"standardize": {"age": False}}, "standardize is given by name, but X is not a frame"),
    ],
)
def test_a_setting_that_does_not_match_the_columns_is_refused(X, keywords, message):
    with pytest.raises(ValueError, match=message):
        rj.fit(X, Y, 0.02, **keywords)


def test_a_negative_factor_is_refused_by_name():
    with pytest.raises(ValueError, match="factors for 'age' must not be negative"):
        Lasso(factors={"age": -1})


def test_arrays_and_numeric_polars_frames_do_not_import_pandas():
    code = (
        "import sys, polars, regjax as rj\n"
        "for X in [[1.0], [2.0]], polars.DataFrame({'a': [1, 2]}): rj.cost([1.0], 0.0, X, [1.0, 2.0], 0.1)\n"
        "sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
