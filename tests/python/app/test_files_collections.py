"""EDM4hep and EDM4eic collections, and the columns that a user defines."""

import awkward as ak
import numpy as np
import pytest
import uproot

from femtobarn import ArgumentError, calo, files, tracks
from femtobarn.files.podio import compute_collection_id
from femtobarn.sim.tracker import Tracker, particle_gun

CLIC_HITS = "EB_CaloHits_EDM4hep"
EVENT_COUNT, TRACKS_PER_EVENT, HITS_PER_TRACK = 6, 5, 10
TRACK_COUNT = EVENT_COUNT * TRACKS_PER_EVENT
PARAMETERS = ["d0", "z0", "phi", "q_over_pt", "chi2"]


def write_events(path, collections, ids=None, is_rntuple=False):
    """Write `collections`, each a dict of members, with equally many objects in each event."""
    header = {"eventNumber": 100 + np.arange(EVENT_COUNT), "runNumber": np.full(EVENT_COUNT, 7)}
    branches = {
        f"{name}.{member}".rstrip("."): ak.unflatten(values, len(values) // EVENT_COUNT)
        for name, members in {"EventHeader": header, **collections}.items()
        for member, values in members.items()
    }
    branches = {name: ak.from_regular(values, axis=1) for name, values in branches.items()}
    with uproot.recreate(path) as file:
        if is_rntuple:
            file.mkrntuple("events", nest_members(branches))
            return
        tree = file.mktree("events", {name: item.type.content for name, item in branches.items()})
        for event in range(0, EVENT_COUNT, 2):
            tree.extend({name: item[event : event + 2] for name, item in branches.items()})
        if ids:
            prefix = "events___CollectionTypeInfo"
            table = {f"{prefix}.collectionID": [list(ids.values())], f"{prefix}.name": [list(ids)]}
            file.mkrntuple("podio_metadata", nest_members(table, depth_limit=1))


def nest_members(columns, depth_limit=2):
    groups = {}
    for name, values in columns.items():
        head, _, tail = name.partition(".")
        groups.setdefault(head, {})[tail] = values
    return {
        head: members[""]
        if "" in members
        else ak.zip(nest_members(members), depth_limit=depth_limit)
        for head, members in groups.items()
    }


def name_position(position):
    return dict(zip(("position.x", "position.y", "position.z"), position.T, strict=True))


def make_ranges(name, count, length):
    """Return the members of a relation in which each of `count` objects has `length` entries."""
    begin = np.tile(np.arange(count // EVENT_COUNT, dtype=np.uint32) * length, EVENT_COUNT)
    return {f"{name}_begin": begin, f"{name}_end": begin + length}


def make_references(collection_ids):
    """Return references to consecutive objects of the collections that each entry names."""
    ids = np.asarray(collection_ids, np.uint32).reshape(EVENT_COUNT, -1)
    index = sum((np.cumsum(ids == id_, axis=1) - 1) * (ids == id_) for id_ in np.unique(ids))
    return {"index": index.ravel().astype(np.int32), "collectionID": ids.ravel()}


@pytest.fixture(scope="module")
def barrel():
    """Hits with anisotropic errors, as members of each type of tracker hit, and their fit."""
    position = np.asarray(particle_gun(Tracker.barrel(), TRACK_COUNT, seed=1).position, float)
    phi, ones = np.arctan2(position[:, 1], position[:, 0]), np.ones(len(position))
    u = np.c_[-np.sin(phi), np.cos(phi), 0 * phi]
    covariance = 0.01**2 * u[:, :, None] * u[:, None, :] + np.diag([0, 0, 0.03**2])
    lower_triangle = covariance[:, *np.tril_indices(3)]
    common = {"cellID": np.arange(len(ones), dtype=np.uint64), **name_position(position)}
    plane = {"u.a": np.pi / 2 * ones, "u.b": phi + np.pi / 2, "v.a": 0 * ones, "v.b": 0 * ones}
    members = {
        "plane": common | plane | {"du": 0.01 * ones, "dv": 0.03 * ones},
        "point": common | {"covMatrix.values": lower_triangle},
        "local": common | {"positionError.xx": 1e-4 * ones, "positionError.yy": 9e-4 * ones},
    }
    offsets = np.arange(TRACK_COUNT + 1) * HITS_PER_TRACK
    return members, tracks.fit(position, lower_triangle, offsets, 3.8)


def assert_fit_matches(path, expected, **options):
    output = path.with_suffix(".parquet")
    tracks.fit_files(path, output, field=3.8, **options)
    actual = files.read(output, ["run", "event", "track_id", *PARAMETERS])
    assert actual["event"].tolist() == np.repeat(100 + np.arange(6), TRACKS_PER_EVENT).tolist()
    assert actual["track_id"].tolist() == [*range(TRACKS_PER_EVENT)] * EVENT_COUNT
    assert (actual["run"] == 7).all()
    for name in PARAMETERS:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("outer_type", "references", "is_rntuple"),
    [
        ("plane", "Tracks#0", False),
        ("plane", "_Tracks_trackerHits", False),
        ("point", "_Tracks_trackerHits", True),
    ],
)
def test_tracks_group_the_hits_of_several_collections(
    tmp_path, barrel, small_chunks, outer_type, references, is_rntuple
):
    members, expected = barrel
    is_inner = np.arange(TRACK_COUNT * HITS_PER_TRACK) % HITS_PER_TRACK < 4
    ids = {name: compute_collection_id(name) for name in ("Inner", "Outer")}
    if is_legacy := "#" in references:
        ids = {"Inner": 3, "Outer": 2}
    collections = {
        "Inner": {name: values[is_inner] for name, values in members["plane"].items()},
        "Outer": {name: values[~is_inner] for name, values in members[outer_type].items()},
        "Tracks": make_ranges("trackerHits", TRACK_COUNT, HITS_PER_TRACK),
        references: make_references(np.where(is_inner, ids["Inner"], ids["Outer"])),
    }
    write_events(path := tmp_path / "events.root", collections, is_legacy and ids, is_rntuple)
    assert_fit_matches(path, expected, collections="Tracks")


def test_edm4eic_tracks_use_the_mean_hit_of_each_measurement(tmp_path, barrel):
    members, expected = barrel
    hit_count = TRACK_COUNT * HITS_PER_TRACK
    hits = {name: np.repeat(values, 2) for name, values in members["local"].items()}
    hits["position.z"] = hits["position.z"] + np.tile([1, -3], hit_count)
    hits["positionError.xx"] = 100 * hits["positionError.xx"]
    covariance = {
        f"covariance.{name}": members["local"][f"positionError.{name}"] for name in ("xx", "yy")
    }
    collections = {
        "Hits": hits,
        "Points": covariance
        | make_ranges("hits", hit_count, 2)
        | make_ranges("weights", hit_count, 2),
        "_Points_hits": make_references([compute_collection_id("Hits")] * 2 * hit_count),
        "_Points_weights": {"": np.tile([0.75, 0.25], hit_count)},
        "AllTracks": make_ranges("measurements", TRACK_COUNT, HITS_PER_TRACK),
        "_AllTracks_measurements": make_references([compute_collection_id("Points")] * hit_count),
        "Tracks_objIdx": make_references([compute_collection_id("AllTracks")] * TRACK_COUNT),
    }
    write_events(path := tmp_path / "events.root", collections)
    assert_fit_matches(path, expected, collections=["Tracks"])


def test_hits_without_tracks_are_grouped_by_particle_or_by_an_expression(tmp_path, barrel):
    members, expected = barrel
    particle = members["local"]["cellID"].astype(np.int32) // HITS_PER_TRACK % TRACKS_PER_EVENT
    simulated = {name: members["local"][name] for name in list(members["local"])[:4]}
    collections = {
        "Hits": members["local"],
        "SimHits": simulated | {"pathLength": 0 * particle},
        "_SimHits_particle": {"index": particle, "collectionID": 0 * particle},
    }
    write_events(path := tmp_path / "events.root", collections)
    assert_fit_matches(path, expected, collections="SimHits", sigma_u=0.01, sigma_v=0.03)
    columns = {"track_id": "floor(cellID / 10) % 5"}
    assert_fit_matches(path, expected, collections="Hits", columns=columns, force=True)


@pytest.mark.parametrize("hit_type", ["plane", "point", "local"])
def test_tracks_are_found_in_a_collection_of_hits(tmp_path, barrel, hit_type):
    members, expected = barrel
    write_events(path := tmp_path / "events.root", {"Hits": members[hit_type]})
    tracks.find_files(path, tmp_path / "out.npz", field=3.8, collections="Hits", thickness=0.015)
    actual = np.load(tmp_path / "out.npz")
    np.testing.assert_array_equal(actual["event"], 100 + np.arange(TRACK_COUNT) // TRACKS_PER_EVENT)
    np.testing.assert_allclose(np.sort(actual["phi"]), np.sort(expected["phi"]), atol=1e-4)


def test_a_reference_beyond_its_collection_is_refused(tmp_path, barrel):
    references = make_references([compute_collection_id("Hits")] * TRACK_COUNT * HITS_PER_TRACK)
    references["index"][60] = 50
    collections = {
        "Hits": barrel[0]["plane"],
        "Tracks": make_ranges("trackerHits", TRACK_COUNT, HITS_PER_TRACK),
        "_Tracks_trackerHits": references,
    }
    write_events(path := tmp_path / "events.root", collections)
    with pytest.raises(
        ArgumentError, match="entry 1: a reference has the index 50, but Hits has 50"
    ):
        tracks.fit_files(path, field=3.8, collections="Tracks")


def test_calorimeter_collections_are_clustered_together_and_converted(tmp_path, cli):
    def make_hits(x, ids, energy):
        position = np.tile(np.c_[x, np.zeros((len(x), 2))], (EVENT_COUNT, 1))
        columns = {"cellID": np.array(ids, np.uint64), "energy": np.array(energy, np.float32)}
        return {name: np.tile(v, EVENT_COUNT) for name, v in columns.items()} | name_position(
            position
        )

    collections = {
        "Ecal": make_hits([1500, 1510, -1500], [2**63, 1, 2], [1, 2, 0.5]),
        "Hcal": make_hits([1550], [3], [4]),
    }
    write_events(path := tmp_path / "events.root", collections)
    output, hits = tmp_path / "clusters.csv", tmp_path / "hits.parquet"
    selection = ("clusters", path, "--collection", "Ecal,Hcal", "-o", output, "--force")
    cli(*selection, "--distance", "where(collection == 0, 10, 40)", "--cells-output", hits)
    assert files.read(output, ["energy"])["energy"].tolist() == [7, 0.5] * EVENT_COUNT
    assert sorted(files.read(hits, ["id"], cut="event == 101")["id"]) == [1, 2, 3, 2**63]
    cli(*selection, "--energy-unit", "MeV", "--threshold", 1500, "--distance", 10, "--four-vectors")
    assert files.read(output, ["px"])["px"].tolist() == [4000, 2000] * EVENT_COUNT
    assert files.read(output, ["energy"])["energy"].tolist() == [4000, 2000] * EVENT_COUNT
    cells = {"cellID": np.array([2**63, 1, 2, 3], np.uint64), "x": [1500, 1510, -1500, 1550]}
    files.write(geometry := tmp_path / "cells.csv", cells | {"y": [0] * 4, "z": [0] * 4})
    geometry_options = ("--geometry-column", "layer=0", "--noise", 10, "--distance", 40)
    cli(*selection, "--geometry", geometry, "--energy-unit", "MeV", *geometry_options)
    assert files.read(output, ["energy"])["energy"].tolist() == [7000, 500] * EVENT_COUNT


@pytest.mark.parametrize("extension", ["csv", "parquet", "root", "npz"])
def test_every_column_of_hits_can_be_named_or_computed(tmp_path, cli, small_chunks, extension):
    rng = np.random.default_rng(0)
    position, adc = rng.integers(0, 12, (600, 3)) * 10.0 + 1000, rng.integers(0, 99, 600)
    event = np.repeat(np.arange(20), 30)
    table = dict(zip(("y", "x", "depth"), position.T / 10, strict=True)) | {"adc": adc}
    events = {"offsets": np.arange(21) * 30} if extension == "npz" else {"trigger": 2 * event}
    files.write(path := tmp_path / f"hits.{extension}", table | events)
    definitions = ["x=y", "y=x", "z=depth", "energy=0.01*adc", "noise=0.05"]
    definitions += ["event=trigger/2"] * (extension != "npz")
    options = [item for definition in definitions for item in ("--column", definition)]
    cli("clusters", path, *options, "--unit", "cm", "-o", output := tmp_path / "out.parquet")
    expected = calo.cluster_hits(position, 0.01 * adc, offsets=np.arange(21) * 30, noise=0.05)
    for name, values in files.read(output, ["event", "energy", "center_x", "significance"]).items():
        np.testing.assert_array_equal(values, expected.to_arrow()[name])


def test_the_cells_of_a_geometry_can_be_computed(tmp_path):
    geometry = calo.regular_geometry(1, 4, 4)
    table = {"spill": [3, 3, 5], "row": [1, 1, 2], "column": [0, 1, 3], "charge": [4, 6, 9]}
    files.write(path := tmp_path / "cells.csv", table)
    columns = {"cell": "4*row + column", "energy": "100*charge"}
    summary = calo.cluster_files(
        geometry, path, columns=columns, event="spill+1", cut="energy > 500"
    )
    assert summary.head["event"].tolist() == [4, 6]
    assert summary.head["energy"].tolist() == [600, 900]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--column", "enrgy=e"], "'enrgy', which is not an input"),
        (["--column", "energy"], "give NAME=EXPRESSION"),
        (["--column", "x=1", "--column", "x=2"], "defines x twice"),
        (["--column", "x=absent"], "no column 'absent'"),
        (["--collection", "Ecal"], "no collection 'Ecal'"),
        (["--moments", "energy_sampling"], "needs the number of layers; give --layers"),
        (
            ["--geometry", "atlas", "--threshold", "1"],
            "--threshold applies only without --geometry",
        ),
        (["--noise", "-1"], "noise is -1"),
    ],
)
def test_invalid_definitions_are_named(tmp_path, cli_error, options, message):
    files.write(path := tmp_path / "hits.csv", dict.fromkeys(("x", "y", "z", "energy"), (1, 2)))
    assert message in cli_error("clusters", path, *options)


def test_clic_photons_have_the_energy_of_pandora(tmp_path, cli, reference_data, device):
    path, output = reference_data / "edm4hep" / "clic_gamma_barrel.root", tmp_path / "out.parquet"
    cli("clusters", path, "--collection", CLIC_HITS, "-o", output, "--device", device)
    pandora = uproot.open(path)["events/PandoraClusters_EDM4hep.energy"].array()
    leading = files.read(output, ["energy"], cut="cluster == 0")["energy"]
    assert ak.all(leading > 0.9 * ak.max(pandora, axis=1))
    assert ak.all(leading < 1.03 * ak.sum(pandora, axis=1))


def test_errors_name_the_collections_of_real_files(cli_error, reference_data):
    ild, clic = (
        reference_data / "edm4hep" / name for name in ("ild.root", "clic_gamma_barrel.root")
    )
    assert f"--collection: {CLIC_HITS}, EE_CaloHits" in cli_error("clusters", clic)
    message = cli_error("tracks", ild, "--field", 2, "--collection", "SiTracks_Refitted")
    assert "VXDTrackerHits" in message
    assert "which the file does not store" in message
    metadata = uproot.open(ild)["podio_metadata/events___CollectionTypeInfo"]
    names, ids = (metadata[f"{metadata.name}.{key}"].array()[0] for key in ("name", "collectionID"))
    assert list(map(compute_collection_id, names)) == ids.tolist()
