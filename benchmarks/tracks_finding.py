"""The time of track finding in TrackML events, with the scores of the same runs."""

import argparse
import timeit
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import femtobarn
from femtobarn import tracks

BEAM = tracks.BeamSpot((0, 0, 0), (0.015, 0.015, 55))
HIT_COLUMNS = ("position", "covariance", "layer", "volume", "weight", "particle")
Event = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Workload:
    """A batch of `copies` of an event, and further arguments of the search."""

    name: str
    event: Event
    copies: int = 1
    passes: tuple[tracks.FindingPass, ...] | None = None


def overlay_events(first: Event, second: Event) -> Event:
    """Return one event with the hits and the particles of both."""
    offset = len(first["particle_charge"])
    second = second | {
        "particle": np.where(second["particle"] < 0, -1, second["particle"] + offset)
    }
    return {name: np.concatenate([first[name], second[name]]) for name in second}


def format_scores(label: NDArray[Any], event: Event) -> str:
    """Return the TrackML score, the efficiencies for particles in 4 layers, and the error rates."""
    report = tracks.score_tracks(label, event["particle"], event["weight"])
    momentum, particle = event["particle_momentum"], event["particle"].astype(np.int64)
    pt = np.hypot(*momentum[:, :2].T)
    crossings = np.unique((particle * 64 + event["layer"])[particle >= 0])
    is_selected = np.bincount(crossings // 64, minlength=len(pt)) >= 4
    is_selected &= np.abs(momentum[:, 2]) < pt * np.sinh(4)
    is_prompt = np.hypot(*event["particle_vertex"][:, :2].T) < 1
    selections = {
        "hard": is_prompt & (pt >= 1),
        "prompt": is_prompt & (pt >= 0.3),
        "soft": is_prompt & (pt >= 0.15) & (pt < 0.3),
        "displaced": ~is_prompt & (pt >= 0.3),
    }
    rates = {
        "score": report.score,
        **{
            name: report.select(np.flatnonzero(mask & is_selected)).efficiency
            for name, mask in selections.items()
        },
        "fakes": report.fake_rate,
        "duplicates": report.duplicate_rate,
    }
    return ", ".join(f"{name} {value:.4f}" for name, value in rates.items())


def run_workload(workload: Workload, field: tracks.FieldMap, device: str, repeat: int) -> None:
    """Print the median time for each event, with the hits in the device's memory."""
    event, hit_count = workload.event, len(workload.event["layer"])
    thickness = np.select([event["volume"] < 10, event["volume"] < 15], [0.018, 0.0375], 0.075)
    position, covariance, layer = (
        femtobarn.to_device(np.concatenate([column] * workload.copies), device)
        for column in (event["position"], event["covariance"], event["layer"].astype(np.int64))
    )
    workspace = tracks.Workspace()
    search = partial(
        tracks.find_tracks,
        position,
        covariance,
        field,
        detector=tracks.infer_detector(
            event["position"], event["covariance"], event["layer"], thickness
        ),
        layer=layer,
        beam_spot=BEAM,
        event_offsets=np.arange(workload.copies + 1) * hit_count,
        passes=workload.passes,
        device=device,
        workspace=workspace,
    )
    label = femtobarn.to_numpy(search().label)[:hit_count]
    seconds = np.median(timeit.repeat(search, number=1, repeat=repeat)) / workload.copies
    print(
        f"{workload.name}, {device}, {femtobarn.thread_count()} threads:",
        f"{1e3 * seconds:.2f} ms an event, {workspace.nbytes / 1e6:.0f} MB of scratch;",
        format_scores(label, event),
    )


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data",
        type=Path,
        help="the directory of trackml_21000.npz, trackml_1000.npz and trackml_field.npz",
    )
    parser.add_argument("--device", nargs="+", default=["cpu"])
    parser.add_argument("--batch", type=int, default=48, help="the events of the batch")
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    grid, event, other = (
        dict(np.load(arguments.data / f"trackml_{name}.npz")) for name in ("field", 21000, 1000)
    )
    field = tracks.FieldMap(x=grid["x"], y=grid["y"], z=grid["z"], values=grid["field"])
    is_pixel = event["volume"] < 10
    single_workloads = [
        Workload("event 21000", event),
        Workload("one pass from 0.9 GeV", event, passes=(tracks.FindingPass(0.9),)),
        Workload("pixels only", event | {name: event[name][is_pixel] for name in HIT_COLUMNS}),
        Workload("event 1000", other),
        Workload("both events overlaid", overlay_events(event, other)),
    ]
    thread_count = femtobarn.thread_count()
    for device in arguments.device:
        femtobarn.set_thread_count(1 if device.startswith("cpu") else thread_count)
        for workload in single_workloads:
            run_workload(workload, field, device, arguments.repeat)
        femtobarn.set_thread_count(thread_count)
        run_workload(
            Workload(f"batch of {arguments.batch}", event, arguments.batch),
            field,
            device,
            arguments.repeat,
        )


if __name__ == "__main__":
    main()
