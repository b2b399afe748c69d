"""The quality of track finding, on TrackML events and on simulated detectors."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from tracks_events import (
    TRACKERS,
    describe_tracker,
    make_momenta,
    match_tracks,
    scale_tracker,
    simulate_collisions,
    simulate_event,
)

from femtobarn import tracks

BEAM = tracks.BeamSpot((0, 0, 0), (0.015, 0.015, 45))
MAX_ETA = {"compact": 2.5, "stereo": 2.3, "light": 1.2}


@pytest.fixture(scope="module")
def trackml_field(reference_data):
    data = np.load(reference_data / "finding" / "trackml_field.npz")
    return tracks.FieldMap(x=data["x"], y=data["y"], z=data["z"], values=data["field"])


def select_trackml_particles(event):
    """Return the masks of the prompt, soft and displaced particles with hits in 4 layers."""
    momentum, particle = event["particle_momentum"], event["particle"].astype(np.int64)
    pt = np.hypot(*momentum[:, :2].T)
    crossings = np.unique((particle * 64 + event["layer"])[particle >= 0])
    is_long = np.bincount(crossings // 64, minlength=len(pt)) >= 4
    is_selected = is_long & (np.abs(momentum[:, 2]) < pt * np.sinh(4))
    is_prompt = np.hypot(*event["particle_vertex"][:, :2].T) < 1
    return (
        is_selected & is_prompt & (pt >= 0.3),
        is_selected & is_prompt & (pt >= 0.15) & (pt < 0.3),
        is_selected & ~is_prompt & (pt >= 0.3),
    )


# The weights of event 1000 include secondaries, which lowers its score.
@pytest.mark.parametrize(
    ("number", "beam_length", "min_score"), [(21000, 55, 0.96), (1000, 5.5, 0.9)]
)
def test_trackml_event_meets_the_quality_targets(
    reference_data, trackml_field, device, number, beam_length, min_score
):
    event = dict(np.load(reference_data / "finding" / f"trackml_{number}.npz"))
    found = tracks.find_tracks(
        event["position"],
        event["covariance"],
        trackml_field,
        layer=event["layer"],
        beam_spot=tracks.BeamSpot((0, 0, 0), (0.015, 0.015, beam_length)),
        device=device,
    )
    matches = match_tracks(
        found.label, event["particle"], len(event["particle_charge"]), event["weight"]
    )
    prompt, soft, displaced = select_trackml_particles(event)
    assert found.status.tolist() == [tracks.EventStatus.ok]
    assert matches.score >= min_score
    assert matches.is_found[prompt].mean() >= 0.995
    assert matches.is_found[soft].mean() >= 0.97
    assert matches.is_found[displaced].mean() >= 0.75
    assert matches.fake_rate <= 0.005
    assert matches.duplicate_rate <= 0.005
    assert np.mean(found.fit(device=device)["status"] == tracks.Status.ok) > 0.99


@pytest.mark.parametrize("name", TRACKERS)
def test_simulated_detector_needs_only_its_description(name, device):
    event = simulate_collisions(TRACKERS[name], 4000, BEAM, max_eta=MAX_ETA[name], noise=0.1)
    found = event.find(beam_spot=BEAM, device=device)
    matches = match_tracks(found.label, event.particle, len(event.pt))
    is_long = event.hit_counts >= 4
    assert matches.is_found[is_long & (event.pt >= 0.3)].mean() >= 0.995
    assert matches.is_found[is_long & (event.pt < 0.3)].mean() >= 0.97
    assert max(matches.fake_rate, matches.duplicate_rate) <= 0.005


@pytest.mark.parametrize("form", ["one layer for both sides", "long covariance"])
def test_other_forms_of_bare_strips(form, device):
    event = simulate_collisions(TRACKERS["stereo"], 3000, BEAM, max_eta=2.3, noise=0.1)
    options = {}
    if form == "long covariance":
        outer_products = event.strips[:, [0, 0, 1, 0, 1, 2]] * event.strips[:, [0, 1, 1, 2, 2, 2]]
        event = replace(event, covariance=event.covariance + outer_products / 3)
        options["strips"] = None
    else:
        layers = zip(event.tracker.layers, describe_tracker(event.tracker).layers, strict=True)
        options["detector"] = tracks.Detector(
            replace(
                layer,
                position=layer.position + np.sign(layer.position),
                half_depth=1,
                thickness=2 * layer.thickness,
            )
            if simulated.stereo
            else layer
            for simulated, layer in layers
            if simulated.stereo >= 0
        )
    found = event.find(beam_spot=BEAM, device=device, **options)
    matches = match_tracks(found.label, event.particle, len(event.pt))
    assert matches.is_found[(event.hit_counts >= 4) & (event.pt >= 0.3)].mean() >= 0.995
    assert matches.fake_rate <= 0.005


# At the higher density, many four-hit combinations are ambiguous.
@pytest.mark.parametrize(
    ("count", "min_efficiency", "max_fake_rate"), [(2000, 0.995, 0.005), (7000, 0.95, 0.02)]
)
def test_four_pixel_layers_at_high_density(count, min_efficiency, max_fake_rate, device):
    tracker = replace(TRACKERS["compact"], layers=TRACKERS["compact"].layers[:4])
    event = simulate_collisions(tracker, count, BEAM, max_eta=1, noise=0.1)
    matches = match_tracks(event.find(beam_spot=BEAM, device=device).label, event.particle, count)
    assert matches.is_found[(event.hit_counts >= 4) & (event.pt >= 0.2)].mean() >= min_efficiency
    assert matches.fake_rate <= max_fake_rate


@pytest.mark.parametrize("factor", [0.2, 5])
def test_scaled_detector_with_a_reversed_field(factor):
    beam = tracks.BeamSpot((0, 0, 0), factor * np.array(BEAM.sigma))
    event = simulate_collisions(scale_tracker(TRACKERS["compact"], factor), 2000, beam, noise=0.1)
    matches = match_tracks(event.find(beam_spot=beam).label, event.particle, len(event.pt))
    assert matches.is_found[(event.hit_counts >= 4) & (event.pt >= 0.3)].mean() >= 0.995
    assert matches.fake_rate <= 0.005


@pytest.mark.parametrize(
    ("field", "beam_position"),
    [(3.8, (4, -3, 60)), (tracks.FieldMap.uniform((0.3, -0.2, 3)), (0, 0, 0))],
    ids=["offset beam", "tilted field"],
)
def test_detector_without_symmetry_about_the_beam(field, beam_position):
    beam = replace(BEAM, position=beam_position)
    event = simulate_collisions(replace(TRACKERS["compact"], field=field), 2000, beam, noise=0.1)
    matches = match_tracks(event.find(beam_spot=beam).label, event.particle, len(event.pt))
    assert matches.is_found[(event.hit_counts >= 4) & (event.pt >= 0.3)].mean() >= 0.995


@pytest.mark.parametrize("name", ["compact", "light"])
def test_single_muons_are_found_in_every_bin(name):
    count, rng = 24_000, np.random.default_rng(2)
    variables = rng.random((4, count))
    pt = 0.11 * 1000 ** (variables[0] ** 2)
    momentum = make_momenta(pt, MAX_ETA[name] * (2 * variables[1] - 1), 2 * np.pi * variables[2])
    vertex = np.outer(2 * variables[3] - 1, [0, 0, 3 * BEAM.sigma[2]])
    event = simulate_event(TRACKERS[name], momentum, vertex, mass=tracks.MUON_MASS)
    found = event.find(beam_spot=BEAM, event_offsets=event.offsets)
    is_found = match_tracks(found.label, event.particle, count).is_found
    for variable in variables:
        for lower, upper in pairwise(np.linspace(0, 1, 13)):
            is_selected = (variable >= lower) & (variable < upper) & (event.hit_counts >= 4)
            assert is_found[is_selected].mean() >= 0.995


def test_last_pass_finds_tracks_that_do_not_point_to_the_beam(device):
    count, rng = 300, np.random.default_rng(3)
    phi = rng.uniform(-np.pi, np.pi, count)
    vertex = np.c_[
        200 * np.cos(phi),
        200 * np.sin(phi),
        rng.choice([-1, 1], count) * rng.uniform(400, 600, count),
    ]
    eta = -np.sign(vertex[:, 2]) * rng.uniform(0, 0.8, count)
    momentum = make_momenta(
        rng.uniform(1, 5, count), eta, phi + rng.choice([-1, 1], count) * rng.uniform(0.5, 1, count)
    )
    event = simulate_event(TRACKERS["compact"], momentum, vertex)
    options = {"beam_spot": BEAM, "event_offsets": event.offsets[::10], "device": device}
    found = event.find(**options)
    assert match_tracks(found.label, event.particle, count).is_found.mean() >= 0.98
    assert np.mean(found["pass_index"] == len(found.passes) - 1) > 0.9
    assert len(event.find(**options, max_d0=0)) == 0


def test_missing_hits_are_counted_as_holes():
    event = simulate_collisions(
        TRACKERS["light"],
        1000,
        replace(BEAM, sigma=(0.015, 0.015, 10)),
        max_eta=1,
        inefficiency=0.05,
    )
    found = event.find(beam_spot=BEAM)
    matches = match_tracks(found.label, event.particle, len(event.pt))
    assert matches.is_found[event.hit_counts >= 5].mean() >= 0.99
    first, last = found.hit_layers[found.offsets[:-1]], found.hit_layers[found.offsets[1:] - 1]
    np.testing.assert_array_equal(found["holes"], last - first + 1 - np.diff(found.offsets))
    assert found["holes"].sum() > 100


@pytest.mark.parametrize("name", ["compact", "stereo"])
def test_fit_of_found_tracks_has_unit_pulls(name, device):
    event = simulate_collisions(TRACKERS[name], 1000, BEAM, max_eta=1.2)
    found = event.find(beam_spot=BEAM, device=device)
    fitted = found.fit(device=device)
    is_ok = fitted["status"] == tracks.Status.ok
    pt = event.pt[event.particle[found.hits[found.offsets[:-1]]]]
    pulls = ((np.abs(fitted["q_over_pt"]) - 1 / pt)[is_ok]) / fitted["q_over_pt_error"][is_ok]
    lower, median, upper = np.percentile(pulls, [15.87, 50, 84.13])
    assert is_ok.mean() > 0.99
    assert abs(median) < 0.15
    assert (upper - lower) / 2 == pytest.approx(1, abs=0.12)
    np.testing.assert_array_equal(fitted.event_offsets, [0, len(found)])
