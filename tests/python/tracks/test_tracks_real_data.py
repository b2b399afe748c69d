"""TrackML's simulation and tracks recorded by CMS."""

import numpy as np
import pytest
import tracks_reference as ref

from femtobarn import files, tracks

PATATRACK_MATERIAL = tracks.UniformMaterial(2667)


@pytest.mark.parametrize("method", ref.METHODS)
@pytest.mark.parametrize(
    ("name", "parameter_indices", "max_ratio"),
    [
        ("trackml_barrel", [0, 1, 2, 3, 4], 1.05),
        ("trackml_discs", [0, 1, 2, 3, 4], 1.05),
        ("cms_pixels", [0, 2, 4], 1.10),
    ],
)
def test_resolutions_match_patatracks(
    name, parameter_indices, max_ratio, method, device, reference_data
):
    data = np.load(reference_data / "tracks" / f"{name}.npz")
    result = tracks.fit(
        *(data[key] for key in ("position", "covariance", "offsets", "field")),
        method=method,
        material=PATATRACK_MATERIAL,
        device=device,
    )
    # One TrackML particle reverses between two hits. Its zeros are included in the resolution.
    assert np.count_nonzero(result["status"]) <= (name == "trackml_barrel")
    resolution = ref.compute_resolution(ref.get_parameters(result), data["truth"])
    reference_resolution = ref.compute_resolution(data[f"patatrack_{method}"], data["truth"])
    assert (resolution / reference_resolution)[parameter_indices].max() <= max_ratio


def compute_true_parameters(vertex, pt, phi, slope, charge, field):
    """Return the parameters, relative to the origin, of particles that start at `vertex`."""
    at_vertex = np.stack([0 * pt, 0 * pt, phi, slope, charge / pt], axis=1)
    return ref.move_reference_point(at_vertex, -vertex.T, field)


def read_trackml_tracks(directory):
    """Return primary particles above 0.5 GeV that have hits in the strips, and their truth."""
    hits = tracks.group_hits(tracks.read_trackml(directory / "event000000001-hits.csv.gz"))
    names = ["particle_id", "vx", "vy", "vz", "px", "py", "pz", "q"]
    particles = files.read(directory / "event000000001-particles.csv.gz", names)
    row_by_particle = {particle: i for i, particle in enumerate(particles["particle_id"].tolist())}
    rows = [row_by_particle[particle] for particle in hits.track_id.tolist()]
    vx, vy, vz, px, py, pz, charge = (particles[name][rows] for name in names[1:])
    pt = np.hypot(px, py)
    truth = compute_true_parameters(
        np.stack([vx, vy, vz], 1), pt, np.arctan2(py, px), pz / pt, charge, 2.0
    )
    is_central = np.abs(pz) < pt * np.sinh(1.8)  # further forward, TrackML's field falls off
    return (
        hits,
        truth,
        (pt > 0.5) & is_central & (np.hypot(vx, vy) < 1) & (np.diff(hits.offsets) >= 8),
    )


def read_cms_tracks(directory):
    """Return tracks with all their pixel and strip hits, and CMS's own fit."""
    names = ["track", "detid", "subdet", "x", "y", "z", "ux", "uy", "uz", "vx", "vy", "vz"]
    table = files.read(directory / "cms_hits.csv", names)
    is_pixel = table["subdet"] <= 2
    drift = 0.0545 * np.sign(table["vz"]) * (table["subdet"] == 1)
    for axis in "xyz":
        table[axis] = 10 * table[axis] + drift * table[f"u{axis}"]

    # End-cap strips fan out from the beam, and on stereo modules are rotated by 0.1 rad. The file
    # has only the axes of their modules.
    is_end_cap = np.isin(table["subdet"], [4, 6])
    normal_z = table["ux"] * table["vy"] - table["uy"] * table["vx"]
    stereo = (
        0.1
        * (table["detid"] % 4 == 1)
        * np.sign(np.where(table["subdet"] == 4, table["z"], normal_z))
    )
    strip_azimuth = np.arctan2(table["y"], table["x"]) + stereo
    cos, sin = np.cos(strip_azimuth), np.sin(strip_azimuth)
    for name, values in zip(names[-6:], (-sin, cos, 0, cos, sin, 0), strict=True):
        table[name] = np.where(is_end_cap, values, table[name])

    table["sigma_u"] = np.where(is_pixel, 0.015, 0.04)
    table["sigma_v"] = np.full(len(is_pixel), 0.03)
    table["strip_length"] = np.where(is_pixel, 0, 150.0)
    hits = tracks.group_hits(table, track_id="track")
    fitted = files.read(
        directory / "cms_tracks.csv", ["vx", "vy", "vz", "pt", "phi", "eta", "charge"]
    )
    vx, vy, vz, pt, phi, eta, charge = (values[hits.track_id] for values in fitted.values())
    truth = compute_true_parameters(
        10 * np.stack([vx, vy, vz], 1), pt, phi, np.sinh(eta), charge, 3.8
    )
    pixel_counts = np.add.reduceat(is_pixel[hits.rows].astype(int), hits.offsets[:-1])
    return hits, truth, (pt > 0.5) & (pixel_counts >= 2) & (np.diff(hits.offsets) >= 8)


@pytest.mark.parametrize("method", ref.METHODS)
@pytest.mark.parametrize(
    ("read_tracks", "field", "thickness", "limits"),
    [
        (read_trackml_tracks, 2.0, 0.015, [0.09, 0.1, 0.003, 0.003, 0.07]),
        (read_cms_tracks, 3.8, 0.025, [0.06, 0.08, 0.002, 0.0012, 0.027]),
    ],
)
def test_whole_tracks(read_tracks, field, thickness, limits, method, device, reference_data):
    hits, truth, is_selected = read_tracks(reference_data / "tracks")
    result = hits.fit(field, material=tracks.ThinLayers(thickness), method=method, device=device)
    assert is_selected.sum() > 80
    assert not result["status"][is_selected].any()
    assert np.mean(result["status"] > tracks.Status.too_few_hits) < 0.025
    assert (
        ref.compute_resolution(ref.get_parameters(result)[is_selected], truth[is_selected]) < limits
    ).all()
