"""Any HS3 file is either rejected with a one-line ArgumentError, or gives a usable model."""

import copy
import json
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["femtobarn"]):
    import femtobarn
    from femtobarn import stats

EDGE_VALUES = [
    None,
    True,
    0,
    -1,
    2**31,
    10**400,
    1e308,
    1e-320,
    float("nan"),
    float("inf"),
    "",
    "\0",
    "\n",
]
EDGE_VALUES += ["\ud800", "nan", [], {}, [[]], {"infinity": -1}, {"text": "x"}, {"items": [[1, 2]]}]


def iter_slots(entry):
    """Yield each container inside a document, with each of its keys."""
    if isinstance(entry, list | dict):
        for key in list(entry) if isinstance(entry, dict) else range(len(entry)):
            yield entry, key
            yield from iter_slots(entry[key])


def mutate_document(data, max_size, seed):
    """Mutate mostly the structure of the document, since mutated bytes are rarely valid JSON."""
    rng = random.Random(seed)
    try:
        document = json.loads(data)
        (parent, key), (other, other_key) = rng.sample(list(iter_slots(document)), 2)
    except (ValueError, RecursionError):
        return atheris.Mutate(data, max_size)
    match rng.randrange(6):
        case 0:
            return atheris.Mutate(data, max_size)
        case 1:
            del parent[key]
        case 2:
            parent[key] = rng.choice(EDGE_VALUES)
        case 3 if isinstance(parent[key], str):
            parent[key] = atheris.Mutate(ascii(parent[key])[1:-1].encode(), 200).decode("latin-1")
        case 4 if isinstance(parent, list):
            parent.append(copy.deepcopy(parent[key]))
        case _:
            parent[key] = copy.deepcopy(other[other_key])
    return json.dumps(document).encode()[:max_size]


def check_document(data):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        try:
            model = stats.read_hs3(file.name)
            points = {x.name: [x.lower, x.upper] for x in model.observables + model.conditions}
            points |= {name: [labels[0]] * 2 for name, labels in model._categories.items()}
            model.density(points, device="cpu")
        except femtobarn.ArgumentError as error:
            if "\n" in str(error):
                raise


if __name__ == "__main__":
    atheris.Setup(sys.argv, check_document, custom_mutator=mutate_document)
    atheris.Fuzz()
