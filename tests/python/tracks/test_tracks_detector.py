"""Detectors: inference from hits, validation, and the file format."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from femtobarn import ArgumentError, tracks

STORED_FILE = Path(__file__).parent / "stored/detector_1.txt"
STORED_DETECTOR = tracks.Detector(
    [
        tracks.Layer("cylinder", 32.5, (-490, 490), 1.75),
        tracks.Layer("disc", -600, (30, 176.5), thickness=0.035, id=7),
    ],
    [tracks.PassiveLayer.cylinder(20, 0.002, "beryllium"), tracks.PassiveLayer.disc(550, 0.1)],
)


@pytest.fixture(scope="module")
def event(reference_data):
    return dict(np.load(reference_data / "finding/trackml_1000.npz"))


def list_surfaces(detector):
    """Return rows of (is_disc, position, lower extent), in an order that ignores the ids."""
    rows = [(item.kind == "disc", item.position, item.extent[0]) for item in detector.layers]
    return np.array(sorted(rows, key=lambda row: (row[0], row[0] and row[2] // 225, row[1])))


def make_hits(radii, disc_positions, hit_count, noise_count=0, stagger=0.0):
    rng = np.random.default_rng(1)
    points = [
        (r + stagger * rng.choice([-1, 1], hit_count), rng.uniform(-300, 300, hit_count))
        for r in radii
    ]
    points += [
        (rng.uniform(40, 160, hit_count), z + stagger * rng.choice([-1, 1], hit_count))
        for z in disc_positions
    ]
    points.append((rng.uniform(0, max(radii), noise_count), rng.uniform(-500, 500, noise_count)))
    r, z = np.hstack(points)
    phi = rng.uniform(0, 2 * np.pi, len(r))
    return np.column_stack([r * np.cos(phi), r * np.sin(phi), z])


def test_layers_with_ids_match_trackml_volumes(event):
    thickness = np.where(event["volume"] < 10, 0.018, 0.04)
    detector = tracks.infer_detector(
        event["position"], event["covariance"], event["layer"], thickness
    )
    assert [layer.id for layer in detector.layers] == list(range(48))
    for layer in detector.layers:
        is_member = event["layer"] == layer.id
        x, y, z = event["position"][is_member].astype(float).T
        is_barrel = event["volume"][is_member][0] in (8, 13, 17)
        normal, tangential = (np.hypot(x, y), z) if is_barrel else (z, np.hypot(x, y))
        assert layer.kind == ("cylinder" if is_barrel else "disc")
        assert layer.position == pytest.approx(normal.mean())
        assert layer.half_depth == pytest.approx(np.abs(normal - normal.mean()).max())
        assert layer.extent == pytest.approx((tangential.min(), tangential.max()))
        assert layer.thickness == pytest.approx(thickness[is_member][0])


@pytest.mark.parametrize("scale", [0.2, 5])
@pytest.mark.parametrize(("step", "has_covariance"), [(1, True), (1, False), (3, True)])
def test_trackml_layers_are_found_without_ids(event, scale, step, has_covariance):
    position = scale * event["position"][::step]
    covariance = scale**2 * event["covariance"][::step] if has_covariance else None
    expected = list_surfaces(tracks.infer_detector(position / scale, None, event["layer"][::step]))
    detector = tracks.infer_detector(position, covariance)
    assert len(detector.layers) == 48
    assert np.sort(list_surfaces(detector)[:, 1]) / scale == pytest.approx(
        np.sort(expected[:, 1]), abs=1
    )


@pytest.mark.parametrize(
    ("radii", "disc_positions", "hit_count", "noise_count", "stagger"),
    [
        ([29, 68, 109, 160, 255, 339], [-390, -320, 320, 390], 2000, 2000, 0),
        ([29, 68, 109, 160, 255, 339], [-390, -320, 320, 390], 500, 0, 1.5),
        ([23, 31, 39, 196, 245, 344, 393], [], 12, 0, 0),
        (850 + 7.5 * np.arange(60), [], 100, 0, 0),
    ],
    ids=["noise between layers", "staggered sensors", "few hits", "pad rows"],
)
def test_simulated_layers_are_found(radii, disc_positions, hit_count, noise_count, stagger):
    position = make_hits(radii, disc_positions, hit_count, noise_count, stagger)
    position[0] = np.nan
    detector = tracks.infer_detector(position)
    found = [layer.position for layer in detector.layers]
    assert found == pytest.approx([*radii, *disc_positions], abs=0.3)
    assert tracks.infer_detector(position[::-1]) == detector


def test_hits_without_layers_are_refused():
    cloud = np.random.default_rng(2).uniform(-500, 500, (5000, 3))
    with pytest.raises(ArgumentError, match="hits lie on cylinders or discs"):
        tracks.infer_detector(cloud)
    with pytest.raises(ArgumentError, match="without hits"):
        tracks.infer_detector(np.empty((0, 3)))
    position = make_hits([30], [-400, 400], 50)
    with pytest.raises(ArgumentError, match=r"layer 1 .* an id of its own"):
        tracks.infer_detector(position, layer=np.repeat([0, 1, 1], 50))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([], "0 layers"),
        ([("cylinder", -1, (0, 1))], "position -1"),
        ([("disc", 1, (5, 2))], "r range"),
        ([("disc", 1, (1, 2), np.nan)], "half_depth"),
        ([("disc", 1, (1, 2), 0, -1)], "thickness -1"),
        ([("disc", 1, (1, 2), 0, 0, 1), ("disc", 2, (1, 2))], "have the id 1"),
        ([("cone", 1, (1, 2))], "'cone' is unknown"),
    ],
)
def test_invalid_layer_is_named(layers, message):
    with pytest.raises(ArgumentError, match=message):
        tracks.Detector([tracks.Layer(*arguments) for arguments in layers])


def test_file_of_version_1_opens_and_round_trips(tmp_path):
    loaded = tracks.Detector.load(STORED_FILE)
    assert loaded == STORED_DETECTOR == pickle.loads(pickle.dumps(loaded))
    assert loaded.passive_layers[0].substance == tracks.BERYLLIUM
    loaded.save(tmp_path / "saved.txt")
    assert tracks.Detector.load(tmp_path / "saved.txt").layers == STORED_DETECTOR.layers
    edited = tmp_path / "edited.txt"
    edited.write_bytes(STORED_FILE.read_text().replace("\n", "\r\n\t").encode("utf-8-sig"))
    assert tracks.Detector.load(edited) == loaded


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("detector 1", "detector 2", "version is 2"),
        ("32.5", "32,5", "line 3: position is '32,5'"),
        ("0.035", "0.035 1", "line 4: '1' follows"),
        ("end", "", "truncated"),
        ("femtobarn-detector 1", "x,y,z", "must start with"),
    ],
)
def test_damaged_file_is_refused(tmp_path, old, new, message):
    path = tmp_path / "damaged.txt"
    path.write_text(STORED_FILE.read_text().replace(old, new))
    with pytest.raises(ArgumentError, match=f"damaged.txt: .*{message}"):
        tracks.Detector.load(path)
