import decimal

import numpy as np
import pandas as pd
import pytest

from regjax.cli.notes import Notes
from regjax.cli.table import Reading, read_table

CLEAN = pd.DataFrame(
    {
        "area": [55.5, 120.25, -3.125, 0.5, 81.0, 64.75],
        "income": [900, 24937, 1200, 1234567, 48000, 5100],
        "town": ["Zürich", "New Town", "Bern", "Bern", "Zürich", "Bern"],
        "price": [1310.5, 2950.0, 99.75, 410.0, 1875.25, 1502.5],
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
LINES = TEXT.splitlines()
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", target="price", **options):
        path, notes = tmp_path / name, Notes()
        if callable(content):
            content(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Reading(target, **options), notes), "\n".join(notes)

    return read


def assert_clean(table, rows=slice(None)):
    assert table.X.assign(price=table.y).to_dict("list") == CLEAN.iloc[rows].to_dict("list")


def with_line(number, line):
    return "\n".join([*LINES[: number - 1], line, *LINES[number - 1 :]])


def with_column(name, values, sep=","):
    return CLEAN.assign(**{name: values}).to_csv(index=False, sep=sep)


SAVED = {
    "plain": TEXT,
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "semicolons": TEXT.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands points": EUROPEAN.replace("1234567", "1.234.567").replace("1310,5", "1.310,5"),
    "thousands spaces": EUROPEAN.replace("24937", "24\u00a0937").replace("1310,5", "1 310,5"),
    "thousands commas": TEXT.replace("24937", '"24,937"').replace("1310.5", '"1,310.5"'),
    "thousands apostrophes": TEXT.replace("24937", "24'937"),
    "signs and exponents": TEXT.replace("-3.125", "−3.125").replace("900", "+9E2").replace(",0.5,", ",.5,"),
    "byte-order mark": "\ufeff" + TEXT,
    "byte-order mark before a quote": '\ufeff"area"' + TEXT[4:],
    "Windows line ends": TEXT.replace("\n", "\r\n"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "blank rows": with_line(3, "\n  \n,,,") + "\n,,,\n\n",
    "stray spaces": TEXT.replace(",", " , ").replace("\n", " \n"),
    "quotes after spaces": TEXT.replace(",New Town", ', "New Town"'),
    "trailing separators": TEXT.replace("\n", ",\n"),
    "trailing separators below the header": LINES[0] + "\n" + ",\n".join(LINES[1:]),
    "a decomposed accent": TEXT.replace("ü", "u\u0308", 1),
    "a title": "Sales, 2024\n\n" + TEXT,
    "a title that names the target": "price,,,\n" + TEXT,
    "Excel's separator line": "sep=;\n" + EUROPEAN,
    "an index": CLEAN.to_csv(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(read, content):
    assert_clean(read(content)[0])


@pytest.mark.parametrize("name", ["data.tsv.gz", "data.tsv.bz2", "data.tsv.xz", "data.zip"])
def test_a_compressed_file_gives_the_clean_table(read, name):
    assert_clean(read(lambda path: CLEAN.to_csv(path, sep="\t", index=False), name)[0])


@pytest.mark.parametrize(
    "frame",
    [
        CLEAN,
        CLEAN.set_index("area"),
        CLEAN.convert_dtypes().astype({"town": "category"}),
        CLEAN.assign(area=CLEAN.area.map(decimal.Decimal), income=CLEAN.income.astype(str)),
    ],
)
def test_parquet_gives_the_clean_table(read, frame):
    assert_clean(read(frame.to_parquet, "data.parquet")[0])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_only_when_it_is_named(read, encoding):
    with pytest.raises(ValueError, match=f"not utf-8 text.*--encoding {encoding}"):
        read(TEXT.encode(encoding))
    assert_clean(read(TEXT.encode(encoding), encoding=encoding)[0])


@pytest.mark.parametrize(("sep", "mark"), [(",", "."), (";", "."), (";", ","), ("\t", ",")])
def test_floats_of_every_size_are_read_back_exactly(read, sep, mark):
    random = np.random.default_rng(0)
    values = random.normal(size=(200, 3)) * 10.0 ** random.integers(-20, 20, (200, 3))
    table = read(pd.DataFrame(values, columns=["a", "b", "price"]).to_csv(index=False, sep=sep, decimal=mark))[0]
    np.testing.assert_array_equal(np.column_stack([table.X, table.y]), values)


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        ("a;price\n1.234;1\n7;2\n", 1.234, 1234),
        ("a;price\n1,234;1\n7;2\n", 1234, 1.234),
        ('a,price\n"1,234",1\n7,2\n', 1234, 1.234),
    ],
)
def test_an_ambiguous_number_is_never_guessed(read, content, point, comma):
    with pytest.raises(ValueError, match=r"'a' has '1.234' in row 2, .* --decimal point or --decimal comma"):
        read(content)
    assert read(content, decimal="point")[0].X.a.tolist() == [point, 7]
    assert read(content, decimal="comma")[0].X.a.tolist() == [comma, 7]


def test_other_columns_prove_the_decimal_mark_unless_they_disagree(read):
    assert read("a,price\n1.234,1\n7,2\n")[0].X.a.tolist() == [1.234, 7]
    assert read("a;price\n1.234;0.125\n7;2\n")[0].X.a.tolist() == [1.234, 7]
    table, notes = read("a;price\n1.234;1,5\n7;2\n")
    assert table.X.a.tolist() == [1234, 7]
    assert "'1.234' is 1234, since other columns have a decimal comma" in notes
    with pytest.raises(ValueError, match="--decimal"):
        read("a;b;price\n1.234;2.5;1,5\n7;1;2\n")


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("Sales\n\n" + TEXT, "header is row 3"),
        (CLEAN.to_csv(), "Left out the first column"),
        (TEXT, "in one row only, and may be a slip: 'New Town'"),
        (with_column("year", 2024), "Every row has the same value in 'year'"),
        (with_column("spare", ""), "Left out 'spare', with no values"),
        (TEXT, "'town' is text, so each value has its own coefficient: 'Bern', 'New Town', 'Zürich'"),
        (TEXT.replace("New Town", "NA"), "'NA' counts as a level"),
        (with_column("share", ["1,5"] * 6), "'share' with a decimal comma, though other columns"),
        (
            "ID,price\n" + "".join(f"{i},{i % 3}\n" for i in range(20)),
            "like a row number. If it is one, pass --drop ID",
        ),
    ],
)
def test_the_user_is_told_how_the_file_was_read(read, content, told):
    assert told in read(content)[1]


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "#N/A", "NaN", "?"])
def test_rows_with_missing_values_are_left_out_only_on_request(read, gap):
    content = "Sales\n" + TEXT.replace("120.25", gap)
    with pytest.raises(ValueError, match=r"1 of 6 rows, in 'area' \(row 4\).*--drop-missing.*--drop area"):
        read(content)
    table, notes = read(content, drop_missing=True)
    assert_clean(table, [0, 2, 3, 4, 5])
    assert table.X.town.cat.categories.tolist() == ["Bern", "Zürich"]
    assert "Left out 1 of 6 rows" in notes
    assert len(read(content, drop=("area",))[0].y) == 6


def test_a_footnote_under_a_column_of_text_is_pointed_out(read):
    table, notes = read(CLEAN.set_index("town").to_csv() + "Source: survey", drop_missing=True)
    assert len(table.y) == 6
    assert "Row 8 holds only 'Source: survey'" in notes


def test_a_cell_far_down_a_plain_column_is_read_or_refused_as_one_at_the_top_is(read):
    rows = "a;price\n" + "".join(f"{i % 7},5;{i % 3}\n" for i in range(50))
    assert read(rows + "1.234;1")[0].X.a.iloc[-1] == 1234
    with pytest.raises(ValueError, match=r"has '1.5' in row 52"):
        read(rows + "1.5;1")
    with pytest.raises(ValueError, match=r"'price' has '1.234' in row 52.*--decimal"):
        read(rows.replace(",5", "") + "1;1.234")


REFUSED = {
    "is empty": "\n \n",
    "no rows below": LINES[0],
    "needs a row of names": TEXT.replace(",", " "),
    "Did you mean 'prize'": TEXT.replace("price", "prize"),
    "The columns are 'area', 'income', 'town', 'cost'": "Sales\n" + EUROPEAN.replace("price", "cost"),
    "more than one column is named 'area'": TEXT.replace("income", "area"),
    "column 2 has values but no name": TEXT.replace("income", ""),
    "row 3 has more cells": with_line(3, "1,2,Bern,4,5"),
    "row 2 has more cells": with_line(2, "1,5,2,Bern,4,5"),
    r"in 'town', 'price' \(row 3\)": with_line(3, "1,2"),
    "quotation mark in row 3": TEXT.replace("New", '"New'),
    "quotation mark in row 4": TEXT.replace("Bern", '"Bern', 1).replace("Bern,410", 'Bern",410'),
    "row 2 has 'm2' and no numbers": with_line(2, "m2,CHF,,CHF"),
    "row 8 has 'Source: survey' and no numbers": TEXT + "Source: survey",
    "row 8 holds the totals": TEXT + "318.875,1314704,Total,8148",
    "row 9 holds the totals": TEXT + "\n318.875,1314704,,8148",
    "'area' should hold numbers, but has '#DIV/0!' in row 3": TEXT.replace("120.25", "#DIV/0!"),
    "'area' should hold numbers, but has '120,25' in row 3": TEXT.replace("120.25", '"120,25"'),
    r"'tax' should hold numbers, but has '\$1' in row 2 \(and 5 more\)": with_column("tax", ["$1", "$2"] * 3),
    "'tax' should hold numbers, but has '5%'": with_column("tax", ["5%", "7.5%"] * 3),
    "'tax' should hold numbers, but has '10²'": with_column("tax", ["10²", *"12345"]),
    "'area' is infinite in row 3": TEXT.replace("120.25", "inf"),
    "'sold' holds dates .* --drop sold": with_column("sold", ["01.02.2024", "03.02.2024"] * 3),
    "'sold' holds dates .* '3 Feb 2024'": with_column("sold", ["3 Feb 2024"] * 6),
    "'BERN' in row 4, and 'Bern' elsewhere": TEXT.replace("Bern", "BERN", 1),
    "identifier .* --drop 'full name'": "full name,price\n" + "".join(f"person {i},{i % 3}\n" for i in range(20)),
    "no column is left": "price\n1\n2\n",
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=REFUSED)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(read, message, content):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xlsx", "Save the sheet as CSV"), ("a.csv.gz", "cannot be read"), ("a.parquet", "cannot be read as Parquet")],
)
def test_a_file_of_another_format_is_refused(read, name, message):
    with pytest.raises(ValueError, match=message):
        read(TEXT, name)


def test_columns_take_the_roles_that_the_options_give(read):
    content = CLEAN.assign(**{"w": 2, "a,b": 1, "c": "x", "d": "y"}).to_csv(index=False)
    table = read(content, target="PRICE ", weights="w", offset="area", drop=("a,b", "c, d"), categorical=("income",))[0]
    assert list(table.X) == ["income", "town"]
    assert table.X.income.cat.categories.tolist() == ["900", "1200", "5100", "24937", "48000", "1234567"]
    assert (table.weights.tolist(), table.offset.tolist()) == ([2] * 6, CLEAN.area.tolist())


def test_true_and_false_are_one_and_zero_in_text_as_in_parquet(read):
    text = read(with_column("sold", ["TRUE", "false", "True"] * 2))[0]
    parquet = read(CLEAN.assign(sold=[True, False, True] * 2).to_parquet, "a.parquet")[0]
    assert text.X.sold.tolist() == parquet.X.sold.tolist() == [1, 0, 1] * 2


def test_a_declared_column_has_the_same_levels_in_parquet(read):
    levels = [
        read(content, name, categorical=("income",))[0].X.income.tolist()
        for content, name in ((TEXT, "a.csv"), (CLEAN.to_parquet, "a.parquet"))
    ]
    assert levels[0] == levels[1] == CLEAN.income.astype(str).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": ("twn",)}, "--drop names 'twn', which is not a column. Did you mean 'town'"),
        ({"drop": ("price",)}, "--target and --drop name the same column"),
        ({"weights": "area"}, "must not be negative, as in row 4"),
        ({"offset": "town"}, "'town' should hold numbers"),
        ({"decimal": "comma"}, "'55.5' in row 2, which is not a number with a decimal comma"),
    ],
)
def test_options_that_do_not_fit_the_file_are_refused(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(TEXT, **options)
