"""CSV dialects, column types and error messages."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from femtobarn import files
from femtobarn.files import csv_format

CLEAN = "id,kind,pt,M\n9007199254740993,G,54.7055,89.9557\n2,T,24.5,88.6\n-3,G,7,1.25e2\n"
EXPECTED = {"id": [9007199254740993, 2, -3], "pt": [54.7055, 24.5, 7], "M": [89.9557, 88.6, 125]}
DECIMAL_COMMAS = CLEAN.replace(",", ";").replace(".", ",")

DIALECTS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": DECIMAL_COMMAS,
    "decimal commas and tabs": DECIMAL_COMMAS.replace(";", "\t"),
    "decimal commas and a title": "Run 2011, dimuons\n\n" + DECIMAL_COMMAS,
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "title": "Dimuons of 2011\n" + CLEAN,
    "padded title": "Dimuons,,,\nYear,2011,,\n,,,\n" + CLEAN,
    "comment": "# made on Monday, in haste, by one, two, or three\n" + CLEAN,
    "numpy header": "# " + CLEAN,
    "group names": "Event,,Muon,Muon\n" + CLEAN,
    "letter case": CLEAN.replace("id,kind,pt,M", "ID,KIND,PT,m"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "separator in text": CLEAN.replace(",T,", ',"T,1",'),
    "last column empty": CLEAN.replace("\n", ",\n"),
}


def read_csv_text(tmp_path, text, columns=tuple(EXPECTED), **options):
    path = tmp_path / "data.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return {name: values.tolist() for name, values in files.read(path, columns, **options).items()}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects_give_the_same_table(tmp_path, dialect):
    assert read_csv_text(tmp_path, DIALECTS[dialect], integers=["id"]) == EXPECTED


def test_invalid_utf8_in_an_unused_column_is_ignored(tmp_path):
    assert read_csv_text(tmp_path, CLEAN.replace("T", "µ").encode("latin-1")) == EXPECTED


@pytest.mark.parametrize("text", ["M\n91.5\n\n2\n", "Masses\nM\n91.5\n2\n", "M\n91,5\n2,0\n"])
def test_one_column(tmp_path, text):
    assert read_csv_text(tmp_path, text, ["M"]) == {"M": [91.5, 2]}


@pytest.mark.parametrize(("header", "comments"), [("M q", "# "), ("M q", ""), ("dimuons", "# ")])
def test_commas_that_could_be_separators_or_decimal_marks_are_rejected(tmp_path, header, comments):
    path = tmp_path / "data.csv"
    np.savetxt(path, [[91, 2], [92, 15], [90, 3]], "%d", ",", header=header, comments=comments)
    with pytest.raises(ValueError, match=r"\(line 1\) could be separators or decimal marks"):
        files.column_names(path)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("M [GeV]\n91,5\n2,0\n", "M [GeV]"),
        ('"dimuon mass"\n91,5\n2,0\n', "dimuon mass"),
        ('dimuon mass\n"91,5"\n"2,0"\n', "dimuon mass"),
        ("dimuon mass\n91,5\n2\n", "dimuon mass"),
    ],
)
def test_unambiguous_decimal_commas_below_a_name_with_spaces(tmp_path, text, name):
    assert read_csv_text(tmp_path, text, [name]) == {name: [91.5, 2]}


def test_quoted_empty_cell_in_a_single_column_is_nan(tmp_path):
    table = read_csv_text(tmp_path, 'M\n+91.5\n""\n2\n', ["M"])  # as pandas saves a NaN
    np.testing.assert_equal(table["M"], [91.5, np.nan, 2])


def test_gzip_file_in_a_directory_with_glob_characters(tmp_path):
    path = tmp_path / "run [2]" / "DATA.CSV.GZ"
    path.parent.mkdir()
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert files.read(path, ["M"])["M"].tolist() == EXPECTED["M"]
    path.write_bytes(gzip.compress(CLEAN.encode())[:-12])
    with pytest.raises(ValueError, match=r"DATA\.CSV\.GZ: cannot be read"):
        files.read(path, ["M"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("1,2.5\n3,4.5\n", "line 1 holds numbers; add a header"),
        (CLEAN.replace("pt,M", "pt,mass"), "no column 'M'; the file has id, kind, pt, mass"),
        (CLEAN.replace("kind", "M"), "more than one column is called 'M'"),
        (CLEAN.replace("24.5,", ""), "line 3 has 3 field.* header .line 1. has 4"),
        (CLEAN.replace("24.5", "24,5"), "line 3 has 5 field"),
        (CLEAN + "4,G", "line 5 has 2 field"),
        (CLEAN.replace("88.6", ""), "line 3: column 'M' holds NaN or is empty"),
        (
            "Title\n\n" + CLEAN.replace("\n2,T,24.5", "\n\n2,T,n/a"),
            "line 6: column 'pt' holds 'n/a'",
        ),
        (CLEAN.replace("M\n", "M\n,,GeV,GeV\n"), "line 2 is not an exact integer"),
        (CLEAN + CLEAN, "line 5: column 'id' holds 'id'"),
        (CLEAN.replace("88.6", '"88.6'), "line 3 opens a quote"),
        (CLEAN.replace("24.5", '"1,245"'), "line 3: column 'pt' holds '1,245'"),
        (
            DECIMAL_COMMAS.replace("24,5", "1.245"),
            "line 3: column 'pt' holds '1.245'.*decimal comma",
        ),
        (DECIMAL_COMMAS.replace("24,5", "24.5"), "line 2: column 'pt' holds '54,7055'"),
        ("id\tpt\tM\n1\t1,234\t2,345\n", "line 2: column 'pt' holds '1,234'"),
        (CLEAN.replace("\n2,", "\n2.5,"), "line 2: column 'id' .* not an exact integer"),
        (CLEAN.replace("9007199254740993", "9.0072E+16"), "line 2: .* not an exact integer"),
        (CLEAN.replace("88.6", "nan"), "line 3: column 'M' holds NaN"),
    ],
)
def test_error_names_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}"):
        read_csv_text(tmp_path, text, integers=["id"], finite=["M"])


def test_integers_with_a_decimal_point_are_valid_ids(tmp_path):
    (tmp_path / "ids.csv").write_text("id\n12.0\n13.0\n")
    ids = files.read(tmp_path / "ids.csv", ["id"], integers=["id"])["id"]
    assert (ids.dtype, ids.tolist()) == (np.int64, [12, 13])


def test_multiple_blocks_keep_exact_ids_and_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_format, "_MAX_BLOCK_BYTES", 64)
    ids = [*range(200), 2**64 - 1]
    text = "id,x\n" + "".join(f"{i},{1 if i < 150 else 0.5}\n\n" for i in ids)
    table = read_csv_text(tmp_path, text, ["id", "x"], integers=["id"])
    assert table == {"id": ids, "x": [1] * 150 + [0.5] * 51}
    with pytest.raises(ValueError, match="line 362: column 'x' holds 'oops'"):
        read_csv_text(tmp_path, text.replace("\n180,0.5", "\n180,oops"), ["x"])


@pytest.mark.parametrize(
    ("cells", "dtype", "expected"),
    [
        (["1", "-2"], np.int64, [1, -2]),
        (["+1", "+2"], np.int64, [1, 2]),
        (["1", str(2**64 - 1)], np.uint64, [1, 2**64 - 1]),
        (["1", "2.5"], np.float64, [1, 2.5]),
        (["1", "2.0"], np.float64, [1, 2]),
        (["1.0", "1e30"], np.float64, [1, 1e30]),
        (["true", "false"], np.bool_, [True, False]),
    ],
)
def test_column_type_is_inferred(tmp_path, cells, dtype, expected):
    (path := tmp_path / "data.csv").write_text("x,y\n" + "".join(f"{cell},0.5\n" for cell in cells))
    values = files.read(path, ["x"])["x"]
    assert (values.dtype, values.tolist()) == (dtype, expected)


@pytest.mark.parametrize("cell", ["2024-01-02", "12:30:00"])
def test_dates_and_times_are_not_read_as_numbers(tmp_path, cell):
    with pytest.raises(ValueError, match=f"line 2: column 'x' holds '{cell}'"):
        read_csv_text(tmp_path, f"x,y,z\n{cell},0.5,1\n", ["x"])


def test_header_only(tmp_path):
    assert read_csv_text(tmp_path, "id,kind,pt,M\n") == {"id": [], "pt": [], "M": []}


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False))),
    dialect=st.sampled_from([",.", ";.", ";,", "\t."]),
)
def test_numbers_round_trip_exactly(tmp_path_factory, rows, dialect):
    separator, decimal_mark = dialect
    text = "".join(f"{i}{separator}{x}\n" for i, x in [("id", "x"), *rows]).replace(
        ".", decimal_mark
    )
    table = read_csv_text(tmp_path_factory.mktemp("csv"), text, ["id", "x"], integers=["id"])
    assert list(zip(table["id"], table["x"], strict=True)) == rows


def test_possible_thousands_points_between_semicolons_are_rejected(tmp_path):
    text = "id;M\n1;1.234\n2;987\n"
    with pytest.raises(ValueError, match=r"line 2: column 'M' holds '1\.234'.*thousands separator"):
        read_csv_text(tmp_path, text, ["M"])
    assert read_csv_text(tmp_path, text, ["id"]) == {"id": [1, 2]}


@pytest.mark.parametrize(
    "text",
    [
        "id;M\n1;1.234\n2;987.000\n",
        "id;M\n1;1.234\n2;987.0\n",
        "q;M\n0.125;1.234\n2;987\n",
        "id;M\n1;1,234\n2;987\n",
        "id,M\n1,1.234\n2,987\n",
        "M\n1.234\n987\n",
    ],
)
def test_three_decimals_are_not_read_as_thousands(tmp_path, text):
    assert read_csv_text(tmp_path, text, ["M"]) == {"M": [1.234, 987]}
