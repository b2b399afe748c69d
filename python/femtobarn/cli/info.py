"""`femtobarn info`: the available devices."""

from typing import Any

import femtobarn
from femtobarn import _devices
from femtobarn.cli.options import Json
from femtobarn.cli.printing import print_json, print_rows


def run_command(json: Json = False) -> None:
    """List the devices and the instruction set, and say why a GPU cannot be used."""
    cpu_devices = [name for name in femtobarn.devices() if name.startswith("cpu")]
    gpus = _inspect_gpus()
    absence_reason = _devices.explain_gpu_absence()
    thread_count = femtobarn.thread_count()
    if json:
        print_json(
            {
                "version": femtobarn.__version__,
                "devices": femtobarn.devices(),
                "instruction_set": cpu_devices[-1].removeprefix("cpu:"),
                "threads": thread_count,
                "built_with_cuda": femtobarn.has_cuda(),
                "gpus": gpus,
                "no_gpu_reason": absence_reason,
            }
        )
        return

    rows = [
        ("cpu", f"instruction set {cpu_devices[-1].removeprefix('cpu:')}, {thread_count} thread(s)")
    ]
    rows += [(name, "an older instruction set") for name in reversed(cpu_devices[:-1])]
    for index, gpu in enumerate(gpus):
        size = f"{gpu['memory'] / 2**30:.0f} GiB, {gpu['multiprocessors']} multiprocessors"
        description = f"{gpu['name']}, {size}, capability {gpu['capability'] / 10}"
        rows.append((f"cuda:{index}", description))
    print(f"femtobarn {femtobarn.__version__}\n")
    print_rows(["device", "description"], rows)
    for index, gpu in enumerate(gpus):
        if gpu["unusable_reason"]:
            print(f"\ncuda:{index} is not used: {gpu['unusable_reason']}.")
        elif gpu["nvrtc_reason"]:
            print(f"\ncuda:{index} is not used for likelihoods: {gpu['nvrtc_reason']}.")
    if not femtobarn.has_cuda():
        print("\nNo GPU: built without CUDA. Put nvcc on the PATH and install again.")
    elif absence_reason:
        print(f"\nNo GPU: built with CUDA, but {absence_reason}.")


def _inspect_gpus() -> list[dict[str, Any]]:
    """Return the properties of each GPU, and any reason why it cannot be used."""
    return [
        {
            **gpu._asdict(),
            "unusable_reason": _devices.diagnose_gpu(index),
            "nvrtc_reason": _devices.diagnose_compiler(gpu.capability),
        }
        for index, gpu in enumerate(_devices.gpus())
    ]
