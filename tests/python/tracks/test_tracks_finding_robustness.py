"""The interface of track finding, its reproducibility, and its response to extreme input."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from tracks_events import (
    TRACKERS,
    describe_tracker,
    make_momenta,
    match_tracks,
    simulate_collisions,
    simulate_event,
)

import femtobarn
from femtobarn import ArgumentError, tracks

BEAM = tracks.BeamSpot((0, 0, 0), (0.015, 0.015, 45))
COMPACT = TRACKERS["compact"]


@pytest.fixture(scope="module")
def event():
    return simulate_collisions(COMPACT, 300, BEAM, noise=0.1)


def list_tracks(found, rows=None):
    """Return the hits of each track, as rows of the unshuffled event, with its score."""
    hits = femtobarn.to_numpy(found.hits)
    hits = hits if rows is None else rows[hits]
    parts = np.split(hits, femtobarn.to_numpy(found.offsets)[1:-1])
    return list(zip(map(tuple, parts), femtobarn.to_numpy(found["score"]).tolist(), strict=True))


@pytest.mark.parametrize("name", ["compact", "stereo"])
def test_hit_order_threads_and_batch_do_not_change_a_track(name, device):
    event = simulate_collisions(TRACKERS[name], 1500, BEAM, noise=0.3, inefficiency=0.03)
    expected = list_tracks(event.find(beam_spot=BEAM, device=device))
    count, rng = len(event.particle), np.random.default_rng(1)
    parts = [rng.permutation(count)[:500], rng.permutation(count), [], rng.permutation(count)]
    rows, offsets = np.concatenate(parts).astype(int), np.cumsum([0, *map(len, parts)])
    original_count = femtobarn.thread_count()
    try:
        for thread_count, max_group_hits in ((1, 10**6), (3, 1), (16, 10**6)):
            femtobarn.set_thread_count(thread_count)
            found = event.find(
                rows,
                beam_spot=BEAM,
                event_offsets=offsets,
                max_group_hits=max_group_hits,
                device=device,
            )
            found_tracks = list_tracks(found, rows)
            _, first, empty, second = (found_tracks[a:b] for a, b in pairwise(found.event_offsets))
            assert first == second == expected
            assert empty == []
    finally:
        femtobarn.set_thread_count(original_count)


def test_strips_of_another_event_do_not_change_a_track(event, device):
    count = len(event.particle)
    strips = np.zeros((count + 1, 3))
    strips[count, 2] = 50
    found = event.find(
        np.r_[np.arange(count), 0],
        strips=strips,
        event_offsets=[0, count, count + 1],
        device=device,
    )
    assert list_tracks(found) == list_tracks(event.find(device=device))


def test_devices_agree_on_nearly_all_tracks(device):
    event = simulate_collisions(COMPACT, 3000, BEAM, noise=0.1)
    expected, actual = (
        {hits for hits, _ in list_tracks(event.find(beam_spot=BEAM, device=name))}
        for name in ("cpu", device)
    )
    assert len(expected - actual) <= 0.001 * len(expected)


def test_50000_tracks_need_no_capacity():
    tracker = replace(TRACKERS["light"], field=2.0)
    beam = replace(BEAM, sigma=(0.01, 0.01, 3))
    rng = np.random.default_rng(1)
    momentum = make_momenta(
        rng.uniform(2, 10, 50_000),
        rng.uniform(-1.2, 1.2, 50_000),
        rng.uniform(0, 2 * np.pi, 50_000),
    )
    event = simulate_event(tracker, momentum, rng.normal(0, beam.sigma, (50_000, 3)))
    workspace = tracks.Workspace()
    event.find(slice(70), beam_spot=beam, workspace=workspace)
    small_size = workspace.nbytes
    grown = event.find(beam_spot=beam, workspace=workspace)
    assert 0 < small_size < workspace.nbytes / 100
    assert grown.status.tolist() == [tracks.EventStatus.ok]
    assert match_tracks(grown.label, event.particle, 50_000).is_found.mean() >= 0.995
    np.testing.assert_array_equal(
        event.find(beam_spot=beam, workspace=workspace).label, grown.label
    )


# In the innermost layer, the hits of 300 tracks are only a few of their errors apart.
@pytest.mark.parametrize(
    ("count", "status", "min_efficiency"), [(30, "ok", 1), (300, "capped", 0.6)]
)
def test_jet_in_a_narrow_cone_is_resolved_or_marked(device, count, status, min_efficiency):
    rng = np.random.default_rng(1)
    distance, angle = 0.02 * np.sqrt(rng.random(count)), rng.uniform(0, 2 * np.pi, count)
    momentum = make_momenta(
        2 + rng.exponential(10, count), 0.5 + distance * np.cos(angle), distance * np.sin(angle)
    )
    event = simulate_event(COMPACT, momentum, np.zeros((count, 3)))
    found = event.find(beam_spot=BEAM, device=device)
    assert found.status.tolist() == [tracks.EventStatus[status]]
    assert match_tracks(found.label, event.particle, count).is_found.mean() >= min_efficiency


@pytest.mark.parametrize(("copy_count", "status"), [(100, "ok"), (10_000, "capped")])
def test_copies_of_one_hit_are_left_out(event, device, copy_count, status):
    count = len(event.particle)
    rows = np.r_[np.arange(count), np.zeros(copy_count, int), np.arange(count)]
    found = event.find(rows, event_offsets=[0, count + copy_count, len(rows)], device=device)
    assert found.status.tolist() == [tracks.EventStatus[status], tracks.EventStatus.ok]
    assert found.ignored_hits[0] >= copy_count
    first_count, second_count = np.diff(found.event_offsets)
    assert first_count == pytest.approx(second_count, abs=2)


def test_dense_clumps_in_all_layers_are_capped(event):
    rows = np.repeat(np.flatnonzero(event.particle == event.hit_counts.argmax())[:4], 1000)
    position = event.position[rows] + np.random.default_rng(1).normal(0, 0.01, (len(rows), 3))
    found = tracks.find_tracks(
        position, event.covariance[rows], 3.8, detector=describe_tracker(COMPACT)
    )
    assert found.status.tolist() == [tracks.EventStatus.capped]


def test_invalid_hits_are_left_out_and_counted(event, device):
    count = len(event.particle)
    position = np.r_[event.position, event.position[:5] + 0.01]
    covariance = np.r_[event.covariance, event.covariance[:5]]
    position[count, 0], position[count + 1, 2], position[count + 2] = np.nan, np.inf, 5000
    covariance[count + 3, 1], covariance[count + 4] = np.nan, -covariance[count + 4]
    found = replace(event, position=position, covariance=covariance).find(device=device)
    assert found.ignored_hits.tolist() == [5]
    np.testing.assert_array_equal(found.label, np.r_[event.find(device=device).label, [-1] * 5])


def test_hits_in_the_wrong_unit_get_a_status(event):
    found = replace(event, position=event.position / 10).find()
    assert found.status.tolist() == [tracks.EventStatus.outside_detector]
    assert "outside_detector" in repr(found)


@pytest.mark.parametrize(
    ("factor", "order", "status"),
    [
        (0, range(6), "bad_covariance"),
        (1, [0, 1, 3, 2, 4, 5], "bad_covariance"),
        (np.nan, range(6), "not_finite"),
    ],
    ids=["zero", "wrong order", "NaN"],
)
def test_mostly_invalid_covariances_get_a_status(event, factor, order, status):
    found = replace(event, covariance=factor * event.covariance[:, order]).find()
    assert found.status.tolist() == [tracks.EventStatus[status]]


def test_beam_off_the_axis_gets_a_status_unless_it_is_given():
    beam = replace(BEAM, position=(2, -1, 0))
    event = simulate_collisions(COMPACT, 300, beam)
    assert event.find().status.tolist() == [tracks.EventStatus.beam_off_axis]
    assert event.find(beam_spot=beam).status.tolist() == [tracks.EventStatus.ok]


@pytest.mark.parametrize("hit_count", [0, 1, 3])
def test_event_with_too_few_hits_has_no_tracks(event, device, hit_count):
    found = event.find(slice(hit_count), device=device)
    assert (len(found), found.offsets.tolist(), found.event_offsets.tolist()) == (0, [0], [0, 0])
    assert found.label.tolist() == [-1] * hit_count
    assert len(found.fit(device=device)) == 0


def test_no_hits_need_no_detector():
    found = tracks.find_tracks(np.empty((0, 3)), np.empty((0, 6)), 2.0, event_offsets=[0, 0, 0])
    assert found.status.tolist() == [tracks.EventStatus.ok] * 2


def test_result_is_consistent(event, device):
    found = event.find(beam_spot=BEAM, min_hits=6, device=device)
    sizes = np.diff(found.offsets)
    np.testing.assert_array_equal(found.label[found.hits], np.repeat(np.arange(len(found)), sizes))
    assert np.count_nonzero(found.label >= 0) == len(found.hits)
    assert sizes.min() == 6
    # The simulation lists a particle's hits in the order of flight.
    assert all(
        np.all(np.diff(hits) > 0)
        for hits, _ in list_tracks(found)
        if len(set(event.particle[list(hits)])) == 1
    )
    counts = {name: values[0] for name, values in found.counts.items()}
    np.testing.assert_array_equal(
        counts["tracks"], np.bincount(found["pass_index"], minlength=len(found.passes))
    )
    used = np.bincount(found["pass_index"], sizes, len(found.passes))
    np.testing.assert_array_equal(counts["free_hits"], len(event.particle) - np.cumsum(used) + used)
    for more, fewer in pairwise(("triplets", "seeds", "candidates", "tracks")):
        assert np.all(counts[more] >= counts[fewer])


def test_passes_replace_the_defaults(event):
    passes = [tracks.FindingPass(1.0, seeds_per_hit=1)]
    found = event.find(beam_spot=BEAM, passes=passes)
    is_found = match_tracks(found.label, event.particle, len(event.pt)).is_found
    assert found.passes == tuple(passes)
    assert is_found[(event.pt > 1) & (event.hit_counts >= 4)].all()
    assert not is_found[event.pt < 0.7].any()
    default = event.find()
    assert list_tracks(event.find(passes=default.passes)) == list_tracks(default)


def test_layer_ids_and_layer_order_do_not_change_a_track(event):
    layers = describe_tracker(COMPACT).layers
    expected = event.find()
    index = np.full(len(event.particle), -1)
    index[expected.hits] = expected.hit_layers
    rows = np.sort(expected.hits)
    detector = tracks.Detector(replace(layer, id=10**12 + 7 * layer.id) for layer in layers[::-1])
    found = event.find(detector=detector, layer=np.where(index < 0, -1, 10**12 + 7 * index))
    assert found.ignored_hits[0] == len(index) - len(rows)
    assert list_tracks(found, np.arange(len(index))) == list_tracks(event.find(rows), rows)


def test_float32_and_lists_of_events_give_the_same_tracks(event):
    awkward = pytest.importorskip("awkward")
    sizes = [1000, len(event.particle) - 1000]
    position, covariance = (
        awkward.unflatten(x.astype(np.float32), sizes) for x in (event.position, event.covariance)
    )
    found = tracks.find_tracks(position, covariance, 3.8, detector=describe_tracker(COMPACT))
    assert list_tracks(found) == list_tracks(event.find(event_offsets=np.cumsum([0, *sizes])))
    assert found.hit_event_offsets.tolist() == [0, 1000, len(event.particle)]
    assert found.fit()["pt"].dtype == np.float32


def test_result_pickles_and_prints(event):
    found = event.find()
    restored = pickle.loads(pickle.dumps(found))
    assert list_tracks(restored) == list_tracks(found)
    np.testing.assert_array_equal(restored.fit()["pt"], found.fit()["pt"])
    assert repr(restored).startswith(f"<FoundTracks: {len(found)} tracks, 1 event,")
    assert len(str(restored).splitlines()) == 2 + len(found.passes)


@pytest.mark.parametrize("search_device", ["auto", "cpu"])
def test_gpu_arrays_give_gpu_results(event, gpu, search_device):
    resident = replace(event, position=femtobarn.to_device(event.position, gpu))
    found = tracks.find_tracks(
        resident.position,
        event.covariance,
        3.8,
        detector=describe_tracker(COMPACT),
        device=search_device,
        stream=2,
        workspace=tracks.Workspace(),
    )
    expected = event.find(device=found.device)
    assert found.device.startswith("cpu" if search_device == "cpu" else "cuda")
    assert found.label.__dlpack_device__()[0] == 2
    assert list_tracks(found) == list_tracks(expected)
    np.testing.assert_allclose(
        femtobarn.to_numpy(found.fit()["pt"]), expected.fit()["pt"], rtol=1e-6
    )


TWO_LAYERS = tracks.Detector([tracks.Layer("cylinder", r, (-500, 500)) for r in (29, 68)])
DISJOINT_LAYERS = tracks.Detector(
    [
        tracks.Layer("cylinder", 30, (-500, 500)),
        tracks.Layer("disc", 900, (30, 60)),
        tracks.Layer("disc", -900, (30, 60)),
    ]
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detector": TWO_LAYERS}, "no seed pair"),
        ({"detector": DISJOINT_LAYERS}, "no seed pair"),
        ({"strips": "all"}, "no seed pair"),
        ({"detector": "tracker.txt"}, "detector is a str"),
        ({"field": None}, "field is missing"),
        ({"field": 0.0}, "field along z is 0 T"),
        ({"min_pt": 0}, "min_pt is 0"),
        ({"min_pt": 100}, "min_pt is 100.*not in MeV"),
        ({"field": 20_000}, "not in gauss"),
        ({"max_d0": -1}, "max_d0 is -1"),
        ({"min_hits": 2}, "min_hits is 2"),
        ({"passes": []}, r"passes is \[\]"),
        ({"passes": [tracks.FindingPass(1, seeds_per_hit=17)]}, r"passes\[0\].seeds_per_hit is 17"),
        ({"passes": [tracks.FindingPass(1)] * 33}, "the maximum is 32"),
        ({"event_offsets": [0, 5]}, "event_offsets ends at 5"),
        ({"layer": "unknown"}, "is 99, which is the id of no layer"),
        ({"beam_spot": tracks.BeamSpot((0, 0, 0), (1, -1, 1))}, "sigma in y is -1"),
        ({"beam_spot": tracks.BeamSpot((40, 0, 0), (1, 1, 1))}, "40 mm from the z axis"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "error",
)
def test_invalid_argument_is_named(event, options, message):
    arrays = {
        "layer": np.full(len(event.particle), 99),
        "strips": np.tile([0, 0, 50.0], (len(event.particle), 1)),
    }
    with pytest.raises(ArgumentError, match=message):
        event.find(**{name: arrays.get(name, value) for name, value in options.items()})
