"""Observables from four-momenta, in the layouts that users have."""

import four_body_reference
import numpy as np
import pytest
from spin_reference import boost, generate_phase_space, get_mass

from femtobarn import ArgumentError
from femtobarn import amplitudes as amp

MASSES = [0.13957, 0.13957, 0.493677, 0.13957]
AT_REST, _ = generate_phase_space(1.86484, MASSES, 7, seed=1)
MOMENTA = boost(AT_REST, np.array([np.sqrt(1 + 3**2 + 4**2 + 40**2), 3, -4, 40]))
NAMES = ["pi1", "pi2", "K", "pi3"]


def make_collider_columns(momenta):
    _, x, y, z = np.moveaxis(momenta, -1, 0)
    pt = np.hypot(x, y)
    return {"pt": pt, "eta": np.arcsinh(z / pt), "phi": np.arctan2(y, x), "mass": get_mass(momenta)}


def make_table(template, components, scale=1):
    return {
        template.format(particle=name, component=component): scale * MOMENTA[:, index, axis]
        for index, name in enumerate(NAMES)
        for axis, component in enumerate(components)
    }


def make_awkward_array():
    return pytest.importorskip("awkward").from_regular(
        pytest.importorskip("awkward").zip(make_collider_columns(MOMENTA))
    )


LAYOUTS = {
    "array": lambda: (MOMENTA, {}),
    "nested_lists": lambda: (MOMENTA.tolist(), {}),
    "particles_first": lambda: (MOMENTA.swapaxes(0, 1), {}),
    "list_of_arrays": lambda: (list(MOMENTA.swapaxes(0, 1)), {}),
    "components_first": lambda: (list(MOMENTA.transpose(1, 2, 0)), {}),
    "energy_last": lambda: (np.roll(MOMENTA, -1, axis=2), {"components": "px, py, pz, E"}),
    "dict_of_arrays": lambda: (dict(zip(NAMES, MOMENTA.swapaxes(0, 1), strict=True)), {}),
    "records": lambda: (MOMENTA.view([(x, float) for x in ("E", "px", "py", "pz")])[..., 0], {}),
    "collider": lambda: ([make_collider_columns(x) for x in MOMENTA.swapaxes(0, 1)], {}),
    "awkward": lambda: (make_awkward_array(), {}),
    "ntuple_in_mev": lambda: (
        make_table("{particle}_{component}", ["PE", "PX", "PY", "PZ"], 1000),
        {"particles": NAMES, "unit": "MeV"},
    ),
    "data_frame": lambda: (
        pytest.importorskip("pandas").DataFrame(
            make_table("{component}_{particle}", ["E", "px", "py", "pz"])
        ),
        {"particles": NAMES},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_four_body_observables(layout):
    momenta, options = LAYOUTS[layout]()
    columns = amp.compute_invariants(momenta, **options)
    angles = [columns[name] for name in ("cos12", "cos34", "phi")]
    np.testing.assert_allclose(angles, four_body_reference.compute_angles(AT_REST), atol=1e-9)
    np.testing.assert_allclose(columns["m34"], get_mass(AT_REST[:, 2:].sum(axis=1)), rtol=1e-10)
    np.testing.assert_allclose(
        columns["s123"], get_mass(AT_REST[:, :3].sum(axis=1)) ** 2, rtol=1e-10
    )


def test_three_body_observables():
    columns = amp.compute_invariants(MOMENTA[:, 1:])
    assert list(columns) == ["s12", "s13", "s23"]
    np.testing.assert_allclose(columns["s13"], get_mass(AT_REST[:, 1] + AT_REST[:, 3]) ** 2)


def test_one_event_no_events_and_nan():
    assert amp.compute_invariants(AT_REST[0])["phi"].shape == (1,)
    assert amp.compute_invariants(AT_REST[:0])["phi"].shape == (0,)
    momenta = AT_REST.copy()
    momenta[2, 1, 3] = np.nan
    columns = amp.compute_invariants(momenta)
    for name in ("m12", "cos12", "cos34", "phi"):
        assert np.flatnonzero(np.isnan(columns[name])).tolist() == [2]


@pytest.mark.parametrize(
    ("momenta", "options", "message"),
    [
        (np.roll(MOMENTA, -1, axis=2), {}, "order of the components"),
        (MOMENTA[:, :2], {}, "3 or 4 particles"),
        ([MOMENTA[:, 0], MOMENTA[:, 1], MOMENTA[1:, 2]], {}, "particle 3 has 6 events"),
        (make_table("{particle}_{component}", "txyz"), {}, "`particles`"),
        (make_table("{particle}_{component}", "txyz"), {"particles": ["K", "pi1", "p"]}, "'p'"),
        (make_table("{particle}_{component}", "txy"), {"particles": NAMES}, "needs E or the mass"),
        (MOMENTA, {"unit": "eV"}, "unit"),
    ],
    ids=["order", "count", "length", "table", "particle", "component", "unit"],
)
def test_invalid_momenta_are_refused(momenta, options, message):
    with pytest.raises(ArgumentError, match=message):
        amp.compute_invariants(momenta, **options)
