"""The amplitude-serialization format, against the published models of LHCb and COMPASS."""

import json
import pickle

import numpy as np
import pytest
import spin_reference as reference

from femtobarn import ArgumentError, stats
from femtobarn import amplitudes as amp

LAMBDA_C = "amplitudes/lc2ppik-lhcb-2683025.json"
COMPASS = "amplitudes/x2pipipi-compass-1391643.json"
# In percent, from arXiv:2208.03262.
LHCB_FRACTIONS = {
    "K700": 3.02, "K892": 22.14, "K1430": 14.7, "L1405": 7.7, "L1520": 1.86, "L1600": 5.2,
    "L1670": 1.18, "L1690": 1.19, "L2000": 9.58, "D1232": 28.60, "D1600": 4.5, "D1700": 3.90,
}  # fmt: skip


@pytest.fixture
def document(reference_data):
    return json.loads((reference_data / LAMBDA_C).read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def lambda_c(reference_data):
    return amp.read_model(reference_data / LAMBDA_C)


def get_chains(document):
    return document["distributions"][0]["decay_description"]["chains"]


def get_function(document, name):
    return next(entry for entry in document["functions"] if entry["name"] == name)


def list_checksums(document):
    points = {
        point["name"]: {entry["name"]: entry["value"] for entry in point["parameters"]}
        for point in document["parameter_points"]
    }
    return [
        (checksum["distribution"], points[checksum["point"]], checksum["value"])
        for checksum in document["misc"]["amplitude_model_checksums"]
    ]


def convert_point(plot, pair, point):
    """Return the invariants of a point of the format, from explicit momenta."""
    i, j = pair
    mass, cosine = point[f"m_{i}{j}"], point[f"cos_theta_{i}{j}"]
    masses = np.array([0, *plot.masses])
    q = reference.get_breakup_momentum(mass, masses[i], masses[j])
    p = reference.get_breakup_momentum(plot.parent_mass, mass, masses[6 - i - j])
    momenta = np.zeros((4, 4))
    momenta[i, 1:3] = q * cosine, q * np.sqrt(1 - cosine**2)
    momenta[j] = -momenta[i]
    momenta[6 - i - j, 1] = -p * plot.parent_mass / mass
    momenta[:, 0] = np.hypot(masses, np.linalg.norm(momenta, axis=1))
    return {f"s1{k}": [reference.get_mass(momenta[1] + momenta[k]) ** 2] for k in (2, 3)}


def generate_points(model, count=20):
    momenta, _ = reference.generate_phase_space(model.plot.parent_mass, model.plot.masses, count, 1)
    return amp.compute_invariants(momenta)


@pytest.mark.parametrize(("path", "pair", "count"), [(LAMBDA_C, (3, 1), 1), (COMPASS, (2, 3), 16)])
def test_published_intensities(reference_data, device, path, pair, count):
    document = json.loads((reference_data / path).read_text(encoding="utf-8"))
    models = {
        name: amp.read_model(document, name, free_couplings=False, verify=False)
        for name in amp.list_model_names(document)
    }
    checksums = [entry for entry in list_checksums(document) if entry[0] in models]
    assert len(checksums) == count
    for name, point, expected in checksums:
        points = convert_point(models[name].plot, pair, point)
        value = amp.compute_intensity(models[name], points, device=device)[0]
        assert value == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("path", "count"), [(LAMBDA_C, 10), (COMPASS, 5)])
def test_published_line_shapes(reference_data, path, count):
    document = json.loads((reference_data / path).read_text(encoding="utf-8"))
    model = amp.read_model(document, amp.list_model_names(document)[0], free_couplings=False)
    lines = [chain.arguments["line_shape"] for chain in model.chains]
    lines = {line.arguments["name"]: line for line in lines}
    checksums = [entry for entry in list_checksums(document) if entry[0] in lines]
    assert len(checksums) == count
    plot = amp.DalitzPlot(3, [0.1, 0.1, 0.1])
    for name, point, expected in checksums:
        scalars = amp.HelicityModel(plot, [0] * 4, [amp.Chain("R", lines[name], (1, 2), 0)])
        value = amp.compute_amplitudes(scalars, {"s12": [*point.values()], "s13": [2.0]})["R"][0]
        assert value == pytest.approx(complex(expected.replace(" ", "")[:-1] + "j"), rel=1e-12)


def test_published_fit_fractions(lambda_c):
    fractions = amp.compute_fit_fractions(lambda_c)
    percentages = {name: 100 * value for name, value in fractions.values.items()}
    assert percentages.keys() == LHCB_FRACTIONS.keys()
    for name, published in LHCB_FRACTIONS.items():
        # The exact 7.735 of the Lambda(1405) was published with one decimal.
        is_rounded = round(percentages[name], 1) == published
        assert is_rounded or percentages[name] == pytest.approx(published, abs=0.03)


def test_model_is_fitted_and_written_back(reference_data, tmp_path):
    model = amp.read_model(reference_data / LAMBDA_C, free=["K892_BW_mass"])
    fixed = [parameter.name for parameter in model.parameters if parameter.fixed]
    assert len(fixed) == 3
    assert {"K892_3_re", "K892_3_im"} < set(fixed)
    result = stats.fit(model, model.generate(20_000, seed=3))
    assert result.valid
    assert abs(result.values["K892_BW_mass"] - 0.8955) < 4 * result.errors["K892_BW_mass"]

    amp.write_model(tmp_path / "fit.json", model, result)
    written = json.loads((tmp_path / "fit.json").read_text())
    assert get_function(written, "K892_BW")["mass"] == result.values["K892_BW_mass"]
    points = generate_points(model)
    np.testing.assert_allclose(
        amp.compute_intensity(amp.read_model(tmp_path / "fit.json"), points),
        amp.compute_intensity(model, points, result.values),
        rtol=1e-11,
    )


def test_exchanged_chains_share_their_parameters(reference_data):
    path = reference_data / COMPASS
    with pytest.raises(ArgumentError, match="compass_3pi_JP=4"):
        amp.read_model(path)
    model = amp.read_model(path, amp.list_model_names(path)[0])
    assert len(model.chains) == len(model.parameters) == 16
    values = {x.name: np.cos(index) for index, x in enumerate(model.parameters) if not x.fixed}
    points = generate_points(model)
    exchanged = {"s12": points["s23"], "s13": points["s13"]}
    np.testing.assert_allclose(
        *(amp.compute_intensity(model, x, values) for x in (points, exchanged)), rtol=1e-10
    )


def test_read_model_pickles(lambda_c):
    copy, points = pickle.loads(pickle.dumps(lambda_c)), generate_points(lambda_c)
    assert (amp.compute_intensity(copy, points) == amp.compute_intensity(lambda_c, points)).all()


def make_radiative_model():
    line = amp.MultichannelBreitWigner(1.4, [amp.WidthChannel(0.3, 0.938, 0.493, 1)])
    chains = [
        amp.Chain("L", line, (2, 1), "3/2-", production=amp.LsVertex(2, "5/2")),
        amp.Chain(
            "K", amp.BreitWigner(0.9, 0.05), (3, 2), "1-", 2j,
            production=amp.HelicityVertex(("1/2", 1)), bachelor_first=True,
        ),
    ]  # fmt: skip
    plot = amp.DalitzPlot(5.62, [0.938, 0.493, 0])
    return amp.HelicityModel(plot, ["1/2+", "1/2+", "0-", "1-"], chains, parent_radius=5)


def make_identical_model():
    resonances = [
        ("rho", amp.GounarisSakurai(0.775, 0.149), (1, 2), 1, amp.LsVertex(0, 1)),
        ("f0", amp.Flatte(0.965, 0.165, 0.69), (3, 2), 0, None),
        ("tail", amp.BreitWigner(0.2, 0.3), (1, 2), 0, None),
        ("f2", amp.BreitWigner(1.27, 0.18), (1, 3), 2, amp.LsVertex(1, 2)),
    ]
    chains = [
        amp.Chain(name, line, pair, spin, np.exp(1j * index), production=vertex)
        for index, (name, line, pair, spin, vertex) in enumerate(resonances)
    ]
    return amp.HelicityModel(
        amp.DalitzPlot(1.7, [0.14] * 3, identical=(1, 3)), [1, 0, 0, 0], chains
    )


@pytest.mark.parametrize("make_model", [make_radiative_model, make_identical_model])
def test_model_built_by_hand_survives_a_round_trip(tmp_path, make_model):
    model = make_model()
    amp.write_model(tmp_path / "model.json.gz", model)
    points = generate_points(model)
    np.testing.assert_allclose(
        amp.compute_intensity(amp.read_model(tmp_path / "model.json.gz"), points),
        amp.compute_intensity(model, points),
        rtol=1e-10,
    )


def test_blinded_values_are_not_written(tmp_path):
    mass = stats.Parameter("mass", 0.9, 0.8, 1).blinded("key", 0.01)
    chain = amp.Chain("R", amp.BreitWigner(mass, 0.1), (1, 2), 0)
    model = amp.HelicityModel(amp.DalitzPlot(2, [0.14] * 3), [0] * 4, [chain])
    with pytest.raises(ArgumentError, match="blinded"):
        amp.write_model(tmp_path / "model.json", model, {"mass": 0.91})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ({"type": "Polynomial", "coefficients": [1, -2, 0.5]}, lambda s: 1 - 2 * s + 0.5 * s**2),
        ({"type": "custom", "expression": "1/2x^2 + 3e-1im"}, lambda s: 0.5 / s**2 + 0.3j),
        ({"type": "generic_function", "expression": "sqrt(s - 1)"}, lambda s: np.sqrt(s - 1 + 0j)),
        (
            {
                "type": "MultichannelBreitWigner",
                "mass": 1.1,
                "channels": [{"gsq": 0.4, "ma": 0.5, "mb": 0.5, "l": "1", "d": 1.0}],
            },
            lambda s: 1 / (1.21 - s - 0.4j * np.sqrt(1 - 1 / s + 0j) * (s - 1) / (s + 3)),
        ),
    ],
    ids=["polynomial", "juxtaposition", "complex_root", "closed_channel"],
)
def test_function_types(document, definition, expected):
    document["functions"].append({"name": "R", **definition})
    get_chains(document)[:] = [get_chains(document)[-1]]
    get_chains(document)[0].update(weight=1)
    get_chains(document)[0]["propagators"][0]["parametrization"] = "R"
    model = amp.read_model(document, verify=False)
    points = generate_points(model)
    values = amp.compute_amplitudes(model, points)["K1430"]
    np.testing.assert_allclose(values.sum(axis=0) ** 2, expected(points["s23"]) ** 2, rtol=1e-11)


BROKEN_CHAINS = {
    "weight": lambda chain: chain.update(weight="1 + x"),
    "finite": lambda chain: chain.update(weight="nan"),
    "topology": lambda chain: chain.update(topology=[[3, 3], 2]),
    "propagators": lambda chain: chain.pop("propagators"),
    "vertices": lambda chain: chain["vertices"].pop(),
    "not defined": lambda chain: chain["propagators"][0].update(parametrization="missing"),
    "forbidden": lambda chain: chain["propagators"][0].update(spin="1"),
    "multiple of 1/2": lambda chain: chain["propagators"][0].update(spin="1/3"),
    "helicities": lambda chain: chain["vertices"][0].update(helicities=["5/2", "0"]),
    "parity_factor": lambda chain: chain["vertices"][1].update(parity_factor=None),
    "'type'": lambda chain: chain["vertices"][1].update(type="tensor"),
    "write 'formfactor'": lambda chain: chain["vertices"][1].update(
        form_factor=chain["vertices"][1].pop("formfactor")
    ),
    "form factor": lambda chain: chain["vertices"][1].update(formfactor="K892_BW"),
}


@pytest.mark.parametrize("message", BROKEN_CHAINS)
def test_broken_chain_is_named(document, message):
    BROKEN_CHAINS[message](get_chains(document)[3])
    with pytest.raises(ArgumentError, match=f"chain 'L1520_2'.*{message}"):
        amp.read_model(document)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("L1520_BW", {"mass": -1.5}, "mass"),
        ("L1520_BW", {"mass": 1518.5, "width": 15.2}, "GeV"),
        ("L1520_BW", {"width": None}, "width"),
        ("L1520_BW", {"type": "Voigt"}, "Voigt"),
        ("L1520_BW", {"mass": 1.5185}, "checksum"),
        ("K700_BuggBW", {"expression": "1 / (a - b)"}, "one variable"),
        ("K700_BuggBW", {"expression": "print(s)"}, "print"),
    ],
)
def test_broken_function_is_named(document, name, change, message):
    get_function(document, name).update(change)
    with pytest.raises(ArgumentError, match=f"chain '{name.partition('_')[0]}_1'.*{message}"):
        amp.read_model(document)


def test_changed_weight_fails_the_checksum(document):
    get_chains(document)[0]["weight"] = "7 + 2i"
    with pytest.raises(ArgumentError, match=r"checksum.*verify=False"):
        amp.read_model(document)
    amp.read_model(document, verify=False)


def test_file_that_is_not_a_model_is_refused(tmp_path):
    for text in ["{", "[]", '{"distributions": [3]}', '{"distributions": []}']:
        (tmp_path / "model.json").write_text(text)
        with pytest.raises(ArgumentError, match=r"model\.json"):
            amp.read_model(tmp_path / "model.json")
