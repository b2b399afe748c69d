"""The three commands that read files handle their inputs and outputs consistently."""

import numpy as np
import pytest

import femtobarn
from femtobarn import calo, files

CELL_COUNT = calo.atlas_geometry().n_cells
OPTIONS = {
    "fit": ["--column", "x", "--model", "gaussian"],
    "tracks": ["--field", 3.8],
    "clusters": ["--geometry", "atlas"],
}
# For each command: valid arrays, and the name of the one that tests corrupt.
ARRAYS = {
    "fit": ({"x": np.random.default_rng(1).normal(size=200)}, "x"),
    "tracks": (
        {
            "position": np.array([[30, 0.1, 3], [70, 0.5, 7], [110, 1.2, 11], [160, 2.6, 16]]),
            "covariance": np.tile([1e-4, 0, 1e-4, 0, 0, 1e-4], (4, 1)),
            "offsets": np.array([0, 4]),
        },
        "position",
    ),
    "clusters": ({"energy": np.eye(1, CELL_COUNT, 70_000, dtype=np.float32) * 5e4}, "energy"),
}


@pytest.fixture(params=OPTIONS)
def command(request):
    return request.param


@pytest.fixture
def make_arguments(command, tmp_path):
    """Return a function that saves the input, modified by `corrupt`, and returns the arguments."""

    def save_input(corrupt=lambda values: values, output="out.csv"):
        arrays, name = ARRAYS[command]
        arrays = arrays | {name: corrupt(arrays[name])}
        arrays = {key: values for key, values in arrays.items() if values is not None}
        np.savez(tmp_path / "in.npz", other=[0], **arrays)
        return [command, tmp_path / "in.npz", *OPTIONS[command], "--output", tmp_path / output]

    return save_input


def test_missing_file(cli_error, make_arguments, tmp_path):
    arguments = make_arguments()
    (tmp_path / "in.npz").unlink()
    assert "in.npz: no such file" in cli_error(*arguments)


def test_truncated_file(cli_error, make_arguments, tmp_path):
    arguments = make_arguments()
    (tmp_path / "in.npz").write_bytes((tmp_path / "in.npz").read_bytes()[:-100])
    assert "truncated" in cli_error(*arguments)


def test_missing_column(cli_error, make_arguments, command):
    assert ARRAYS[command][1] in cli_error(*make_arguments(lambda _: None)).partition("in.npz")[2]


@pytest.mark.parametrize("shape", [(4, 2), (2, 2, 2), ()])
def test_wrong_shape(cli_error, make_arguments, shape):
    assert "shape" in cli_error(*make_arguments(lambda _: np.ones(shape)))


def test_text_column_is_rejected(cli_error, make_arguments):
    assert "does not hold real numbers" in cli_error(
        *make_arguments(lambda values: values.astype(str))
    )


def test_absent_gpu(cli_error, make_arguments):
    absent_device = f"cuda:{len(femtobarn.gpus())}"
    assert absent_device in cli_error(*make_arguments(), "--device", absent_device)


def test_missing_output_directory(cli_error, make_arguments):
    assert "does not exist" in cli_error(*make_arguments(output="missing/out.csv"))


def test_output_is_replaced_only_when_forced(cli, cli_error, make_arguments, tmp_path):
    (tmp_path / "out.csv").write_text("original")
    assert "--force" in cli_error(*make_arguments())
    cli(*make_arguments(), "--force")
    assert len(files.column_names(tmp_path / "out.csv")) > 5


@pytest.mark.parametrize("extension", [".csv.gz", ".npz", ".parquet", ".root"])
def test_every_output_format_holds_the_same_numbers(
    cli, make_arguments, command, tmp_path, extension
):
    column = {"fit": "value", "tracks": "q_over_pt", "clusters": "energy"}[command]
    names = ["out.csv", f"out{extension}"]
    for name in names:
        cli(*make_arguments(output=name))
    from_csv, expected = (files.read(tmp_path / name, [column])[column] for name in names)
    assert len(from_csv) > 0
    np.testing.assert_array_equal(from_csv.astype(expected.dtype), expected)
