"""A CLs test whose toys are fitted by Dask workers."""

import json

from femtobarn import stats


def test_workers_give_same_numbers(client):
    samples = [
        stats.Sample("signal", [5], modifiers=[stats.NormFactor("mu")]),
        stats.Sample("background", [20], modifiers=[stats.ShapeSys("rate", [3])]),
    ]
    result = stats.fit(stats.TemplateModel({"region": samples}), {"region": [24]})
    local, distributed = (
        stats.compute_cls(result, "mu", n_toys=200, seed=1, device="cpu", client=item)
        for item in (None, client)
    )
    assert json.dumps(distributed.to_dict()) == json.dumps(local.to_dict())
