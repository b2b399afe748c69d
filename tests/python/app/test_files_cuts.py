"""Cuts: precision, NaN, bit masks, text, quoted names and list elements."""

import itertools
import math
import operator
import random

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

import femtobarn
from femtobarn import files

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def write_table(path, **columns):
    files.write(path, {"row": np.arange(len(next(iter(columns.values())))), **columns})
    return path


def select_rows(path, cut):
    return files.read(path, ["row"], cut=cut)["row"].tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("threshold", [0.1, 2.4, -0.7, 2049, 2**24 + 1])
def test_narrow_floats_are_compared_as_doubles(tmp_path, dtype, threshold):
    values = np.array([0.1, 2.4, -0.7, 2048, min(2**24, float(np.finfo(dtype).max))], dtype)
    path = write_table(tmp_path / "table.npz", x=values)
    for symbol, comparison in COMPARISONS.items():
        expected = [i for i, x in enumerate(values.tolist()) if comparison(x, threshold)]
        assert select_rows(path, f"x {symbol} {threshold}") == expected


def test_remainders_of_narrow_types(tmp_path):
    path = write_table(tmp_path / "t.npz", n=np.int8([-7, 100]), x=np.float32([0.3, 0.5]))
    table = files.read(path, ["n % 1000", "x % 0.1"])
    assert table["n % 1000"].tolist() == [-7, 100]
    assert table["x % 0.1"].tolist() == [math.fmod(x, 0.1) for x in (float(np.float32(0.3)), 0.5)]


def generate_condition(rng, depth):
    """Return a cut and its truth value in Kleene's logic, where 0.5 stands for unknown."""
    if depth == 0:
        name, symbol = rng.choice("abc"), rng.choice(list(COMPARISONS))
        return (
            f"{name} {symbol} 1",
            lambda row: 0.5 if math.isnan(row[name]) else COMPARISONS[symbol](row[name], 1),
        )
    (left, get_left), (right, get_right) = (generate_condition(rng, depth - 1) for _ in "lr")
    symbol = rng.choice(["and", "&&", "&", "or", "||", "|", "not ", "!", "~"])
    if symbol in ("not ", "!", "~"):
        return f"{symbol}({left})", lambda row: 1 - get_left(row)
    join = min if symbol in ("and", "&&", "&") else max
    return f"({left}) {symbol} ({right})", lambda row: join(get_left(row), get_right(row))


def test_nan_follows_three_valued_logic(tmp_path):
    rows = list(itertools.product([0, 1, 2, math.nan], repeat=3))
    path = write_table(tmp_path / "t.npz", **dict(zip("abc", np.transpose(rows), strict=True)))
    rng = random.Random(1)
    for _ in range(150):
        cut, get_truth = generate_condition(rng, rng.randrange(4))
        truths = [get_truth(dict(zip("abc", row, strict=True))) for row in rows]
        assert select_rows(path, cut) == [i for i, truth in enumerate(truths) if truth == 1], cut


@pytest.mark.parametrize(
    ("cut", "expected"),
    [
        ("not isfinite(x)", [1]),
        ("not isfinite(x) or x > 1", [1, 2]),
        ("not 1 < x < 3", [0]),
        ("not sqrt(x) > 5", [2]),
        ("(x > 0) == 0", [0]),
        ("(x > 0) + 1 < 2", [0]),
        ("~x > 0", [0]),
        ("~1 < x", [0]),
    ],
)
def test_nan_under_negation(tmp_path, cut, expected):
    assert select_rows(write_table(tmp_path / "t.npz", x=[-1, math.nan, 2]), cut) == expected


@pytest.mark.parametrize(
    ("cut", "predicate"),
    [
        ("(bits & 4) != 0", lambda bits: bits & 4),
        ("bits & 4", lambda bits: bits & 4),
        ("!(bits & 0x6)", lambda bits: not bits & 6),
        ("(bits & 0b101) == 5", lambda bits: bits & 5 == 5),
        ("(bits | 1) == 7", lambda bits: bits | 1 == 7),
        ("(bits >> 2) & 1", lambda bits: bits >> 2 & 1),
        ("((bits >> 1) & 3) == 2", lambda bits: bits >> 1 & 3 == 2),
        ("bits & (1 << 6)", lambda bits: bits & 64),
        ("(bits & ~3) == 4", lambda bits: bits & ~3 == 4),
        ("bits & 4 && bits & 1", lambda bits: bits & 5 == 5),
        ("bits & 4 || bits & 1 && bits > 8", lambda bits: bits & 4 or (bits & 1 and bits > 8)),
        ("(bits & 2) & (bits < 9)", lambda bits: bits & 2 and bits < 9),
    ],
)
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.uint64, np.float64])
def test_bit_masks(tmp_path, cut, predicate, dtype):
    path = write_table(tmp_path / "t.npz", bits=np.arange(100).astype(dtype))
    assert select_rows(path, cut) == [bits for bits in range(100) if predicate(bits)]


def test_bit_masks_use_all_64_bits(tmp_path):
    path = write_table(tmp_path / "t.npz", bits=np.array([2**63 + 1, 2**63, 1], np.uint64))
    assert select_rows(path, "bits & (1 << 63)") == [0, 1]
    assert select_rows(path, f"(bits & {2**63 + 1}) == {2**63 + 1}") == [0]
    assert select_rows(path, "(bits >> 63) == 0") == [2]


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".parquet", ".root"])
def test_text_comparisons(tmp_path, suffix):
    path = write_table(tmp_path / f"t{suffix}", region=["EB", "a&b  !^", "007", "", "-µ"])
    assert select_rows(path, "region == 'EB'") == [0]
    assert select_rows(path, '"a&b  !^" == region || region == "-µ"') == [1, 4]
    assert select_rows(path, "region != '007' and region != ''") == [0, 1, 4]
    assert select_rows(path, "region == '7'") == []


def test_dictionary_encoded_text(tmp_path):
    region = pa.array(["EB", None, "EE"]).dictionary_encode()
    pq.write_table(pa.table({"row": [0, 1, 2], "region": region}), tmp_path / "t.parquet")
    assert select_rows(tmp_path / "t.parquet", "region == 'EE'") == [2]


def test_backticks_quote_names(tmp_path):
    columns = {"M [GeV]": [70, 90], "p^2 (GeV/c)": [1, 2], "pi": [5, 0], "lambda": [0, 1]}
    path = write_table(tmp_path / "t.csv", **columns)
    assert select_rows(path, "`M [GeV]` > 80 && `lambda` == 1") == [1]
    assert select_rows(path, "`pi` > pi") == [0]
    formula = "`m [gev]`*`p^2 (GeV/c)`"
    table = files.read(path, [formula, "`M [GeV]`", "M [GeV]"])
    assert [values.tolist() for values in table.values()] == [[70, 180], [70, 90], [70, 90]]


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ("M [GeV] > 80", "backticks"),
        ("'x' > 80", "backticks"),
        ("x & 1", "not an integer"),
        ("row & 4 != 0", r"\(flags & 4\) != 0"),
        ("x[0] > 0", "holds no lists"),
        ("vector[2] > 0", "has 2 elements"),
        ("vector > x", "select an element"),
        ("x > 0 and ...", "a number, a name or .* at position 11"),
        ("x > [1, 2]", "list in square brackets"),
        ("where(x, 1, 2) > 0", "uses a number as a condition"),
        ("x > \ud800", "cannot read the expression"),
    ],
)
def test_invalid_cuts_are_rejected(tmp_path, cut, message):
    path = write_table(tmp_path / "t.npz", x=[0.5, 1], vector=np.eye(2))
    with pytest.raises(femtobarn.ArgumentError, match=message):
        select_rows(path, cut)


LISTS = {
    "row": [0, 1, 2, 3],
    "pt": [[30.0, 20.0], [], [50.0], [10.0, 5.0, 1.0]],
    "id": [[2**60 + 1, 7], [], [0], [3, 4, 5]],
    "hits": [[[1.0, 2.0], [3.0]], [], [[]], [[4.0], [], [5.0, 6.0]]],
}


@pytest.fixture(params=["RNTuple", "Parquet", "Feather"])
def list_file(request, tmp_path):
    table = pa.table(LISTS)
    if request.param == "RNTuple":
        with uproot.recreate(path := tmp_path / "t.root") as file:
            file.mkrntuple("t", {name: ak.Array(values) for name, values in LISTS.items()})
    elif request.param == "Parquet":
        pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=3)
    else:
        with pa.ipc.new_file(path := tmp_path / "t.feather", table.schema) as writer:
            writer.write_table(table, 3)
    return path


def test_list_elements(list_file):
    def read_with_rows(column, cut=None):
        table = files.read(list_file, ["row", column], cut=cut)
        return list(zip(table["row"].tolist(), table[column].tolist(), strict=True))

    assert read_with_rows("pt[1]") == [(0, 20), (3, 5)]
    assert read_with_rows("pt[0] + pt[-1]") == [(0, 50), (2, 100), (3, 11)]
    assert read_with_rows("id[0]") == [(0, 2**60 + 1), (2, 0), (3, 3)]
    assert read_with_rows("pt", "pt < pt[0]") == [(0, 20), (3, 5), (3, 1)]
    assert select_rows(list_file, "id[0] == 0") == [2]
    assert select_rows(list_file, "not id[1] > 5") == [3]
    assert select_rows(list_file, "row == 1 or pt[0] > 40") == [1, 2]
    assert select_rows(list_file, "not isfinite(id[1])") == [1, 2]


def test_lists_of_lists(list_file):
    table = files.read(list_file, ["row", "pt", "hits"], cut="hits != 2")
    expected = {"row": [0, 0, 3, 3, 3], "pt": [30, 20, 10, 1, 1], "hits": [1, 3, 4, 5, 6]}
    np.testing.assert_equal(table, expected)
    assert files.read(list_file, ["hits[0]"])["hits[0]"].tolist() == [1, 2, 4]
    assert files.read(list_file, ["hits[-1][0]"])["hits[-1][0]"].tolist() == [3, 5]
    assert select_rows(list_file, "hits[0][1] == 2") == [0]
