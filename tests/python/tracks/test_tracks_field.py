"""Field maps: their interpolation, their edges, their files and their errors."""

import pickle

import numpy as np
import pytest
import tracks_integration as integration
from scipy.interpolate import RegularGridInterpolator

from femtobarn import ArgumentError, files
from femtobarn.tracks import FieldMap

SOLENOID = integration.make_solenoid_field()
X, Y, Z = np.linspace(-900, 900, 7), np.linspace(-600, 900, 4), np.linspace(-1500, 1000, 11)
R = np.linspace(0, 900, 10)


def make_grid(kind):
    if kind == "cartesian":
        return integration.sample_cartesian_grid(SOLENOID, X, Y, Z)
    return integration.sample_cylindrical_grid(SOLENOID, R, Z)


def make_table(kind):
    """Return the grid as shuffled rows."""
    grid = make_grid(kind)
    values = grid.pop("values")
    table = dict(zip(grid, np.meshgrid(*grid.values(), indexing="ij"), strict=True))
    table |= {f"B{name}": values[..., i] for i, name in enumerate(grid)}
    rows = np.random.default_rng(0).permutation(table["z"].size)
    return {name: column.ravel()[rows] for name, column in table.items()}


def assert_equal_maps(actual, expected):
    assert actual.axes.keys() == expected.axes.keys()
    for name, axis in expected.axes.items():
        np.testing.assert_allclose(actual.axes[name], axis, atol=1e-3)
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-12)


@pytest.mark.parametrize("z", [Z, np.array([-1500, -1490, 3, 70, 1000]), np.array([-1500, 1000])])
def test_interpolation_matches_scipy_and_continues_the_edge(z):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(len(X), len(Y), len(z), 3))
    field = FieldMap(x=X, y=Y, z=z, values=values)
    points = rng.uniform(-1700, 1700, (3000, 3))
    clipped = np.clip(points, [X[0], Y[0], z[0]], [X[-1], Y[-1], z[-1]])
    expected = RegularGridInterpolator((X, Y, z), values)(clipped)
    np.testing.assert_allclose(field.evaluate(points), expected, atol=2e-6)
    assert (field.contains(points) == (points == clipped).all(axis=1)).all()


@pytest.mark.parametrize("kind", ["cartesian", "cylindrical"])
def test_field_is_defined_on_the_axis_on_the_last_node_and_beyond(kind):
    """ACTS 821 and 669: undefined values at a map's edge, and a misread r-z map."""
    field = FieldMap(**make_grid(kind))
    nodes = np.array([[0, -600, -1500], [900, 0, 1000], [0, 0, 1000]])
    if kind == "cartesian":
        nodes[:, 1] = -600, 900, -100
    np.testing.assert_allclose(field.evaluate(nodes), SOLENOID(nodes), atol=1e-6)
    assert field.contains(nodes).all()
    beyond = np.array([[0, 0, 1000.1], [0, 0, 1e300], [0, 0, np.inf]])
    np.testing.assert_array_equal(field.evaluate(beyond), field.evaluate([[0, 0, 1000]] * 3))
    assert not field.contains(beyond).any()
    assert np.isfinite(field.evaluate([1e200, -np.inf, 0])).all()
    assert np.isnan(field.evaluate([np.nan, 0, 0])).all()
    assert not field.contains([0, np.nan, 0])


@pytest.mark.parametrize("first_radius", [0, 10, 20])
def test_cylindrical_and_cartesian_maps_agree(first_radius):
    axis = np.arange(-800, 801, 40)
    radii = np.arange(first_radius, 1200, 20)
    cylindrical = FieldMap(**integration.sample_cylindrical_grid(SOLENOID, radii, axis))
    cartesian = FieldMap(**integration.sample_cartesian_grid(SOLENOID, axis, axis, axis))
    points = np.random.default_rng(2).uniform(-800, 800, (2000, 3))
    points[:1000, :2] *= np.linspace(0, 0.03, 1000)[:, None]
    assert cylindrical.contains(points).all()
    for field in cylindrical, cartesian:
        np.testing.assert_allclose(field.evaluate(points), SOLENOID(points), atol=2e-4)


@pytest.mark.parametrize("kind", ["cartesian", "cylindrical"])
@pytest.mark.parametrize("extension", ["csv", "csv.gz", "parquet", "npz", "root"])
def test_tables_are_read_in_any_row_order(tmp_path, kind, extension):
    files.write(tmp_path / f"map.{extension}", make_table(kind))
    assert_equal_maps(FieldMap.read(tmp_path / f"map.{extension}"), FieldMap(**make_grid(kind)))


@pytest.mark.parametrize("kind", ["cartesian", "cylindrical"])
def test_grids_are_read_from_npz(tmp_path, kind):
    axes = make_grid(kind)
    values = axes.pop("values")
    components = {f"B_{name}": values[..., i] for i, name in enumerate(axes)}
    for arrays in {"field": values}, {"values": np.asfortranarray(values)}, components:
        np.savez(tmp_path / "map.npz", **axes, **arrays)
        assert_equal_maps(FieldMap.read(tmp_path / "map.npz"), FieldMap(**make_grid(kind)))


def test_columns_and_units_can_be_named(tmp_path):
    table = make_table("cylindrical")
    noise = np.random.default_rng(3).normal(0, 1e-6, len(table["r"]))
    stored = {"rho": table["r"] / 10, "Z": table["z"] / 10 + noise}
    files.write(tmp_path / "map.csv", stored | {"b1": 10 * table["Br"], "b2": -10 * table["Bz"]})
    columns = {"r": "rho", "Br": "b1", "Bz": "-b2"}
    field = FieldMap.read(tmp_path / "map.csv", columns=columns, length_unit="cm", field_unit="kG")
    assert_equal_maps(field, FieldMap(**make_grid("cylindrical")))


def test_trackml_map_has_its_published_central_field(reference_data):
    field = FieldMap.read(reference_data / "finding" / "trackml_field.npz")
    np.testing.assert_allclose(field.evaluate([-148.5, -150.2, -146.7]), [0, 0, 1.9926], atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {k: v[1:] for k, v in t.items()}, "has 0 rows for the node r = "),
        (lambda t: {k: np.r_[v, v[:1]] for k, v in t.items()}, "has 2 rows for the node r = "),
        (lambda t: t | {"r": np.arange(len(t["r"]))}, "do not fill a grid"),
        (lambda t: t | {"z": np.r_[t["z"][1:], np.nan]}, "column z has NaN"),
        (lambda t: t | {"Br": np.r_[t["Br"][1:], np.nan]}, "Br = NaN at the node"),
        (lambda t: t | {"Bphi": t["Bz"]}, "cannot hold Bphi"),
        (lambda t: {"z": t["z"], "Bz": t["Bz"]}, "needs the columns"),
    ],
)
def test_invalid_table_is_an_error_that_names_the_file(tmp_path, change, message):
    files.write(tmp_path / "map.parquet", change(make_table("cylindrical")))
    with pytest.raises(ArgumentError, match=f"map.parquet.*{message}"):
        FieldMap.read(tmp_path / "map.parquet")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[::-1]}, r"axis y is not strictly ascending: y\[0\] is 900 and y\[1\] is 400"),
        ({"y": [0, 1, 1, 2]}, "axis y is not strictly ascending"),
        ({"y": [0, 1, np.nan, 2]}, "axis y has NaN at index 2"),
        ({"y": [0], "values": np.ones((7, 1, 11, 3))}, "axis y has 1 nodes"),
        ({"values": np.full((7, 4, 11, 3), np.nan)}, "Bx = NaN at the node x = -900, y = -600, z"),
        ({"values": np.ones((11, 4, 7, 3))}, r"must have shape \(7, 4, 11, 3\)"),
        ({"r": R}, "give x, y and z, or r and z"),
        ({"x": None, "y": None, "r": [-1, 1], "values": np.ones((2, 11, 2))}, "r starts at -1"),
    ],
)
def test_invalid_grid_is_an_error_that_names_it(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        FieldMap(**make_grid("cartesian") | arguments)


def test_fields_pickle_and_print():
    fields = [FieldMap(**make_grid(kind)) for kind in ("cartesian", "cylindrical")]
    for field in *fields, FieldMap.uniform((0, 1.5, 0.1)):
        restored = pickle.loads(pickle.dumps(field))
        assert (restored.evaluate([30, 40, 50]) == field.evaluate([30, 40, 50])).all()
        assert (restored.kind, repr(restored)) == (field.kind, repr(field))
    assert "r from 0 to 900 mm in 10 nodes" in repr(fields[1])
    with pytest.raises(ArgumentError, match="three finite components"):
        FieldMap.uniform((0, np.nan, 0))


def test_map_in_gauss_is_refused():
    with pytest.raises(ArgumentError, match="field_unit"):
        FieldMap(r=[0, 1], z=[0, 1], values=np.tile([0, 15_000], (2, 2, 1)))
