"""Runs the passes and probes on two made-up cards, and fails where devices mix.

A tensor here computes on the CPU and reports a card. Registering such a device changes
all of torch, so tests/test_devices.py runs this file in a process of its own.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import maker
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from helpers import Probe
from helpers.passes import pass_names
from helpers.passes.base import Job
from helpers.probes.planted import plant
from helpers.probes.sweep import sweep
from helpers.probes.targets import matrix_target
from helpers.probes.workshop import FRONTS, Recipe, workshop_fits

_setup_privateuseone_for_python_backend("card")
aten = torch.ops.aten
GEOMETRIES = ["radial", "learned", "SxH"]
CROSSING = {aten._to_copy.default, aten.copy_.default}
INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default}


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values, device):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        made = torch.Tensor._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=device, **layout
        )
        made.values_ = values
        return made

    def __repr__(self):
        return f"OnCard({self.values_}, {self.device})"

    def tolist(self):
        return self.values_.tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return compute(func, args, kwargs or {})


def compute(func, args, kwargs):
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    # As on CUDA, a CPU scalar can join in, and CPU indices can index a card.
    indices = (
        [i for i in args[1] if i is not None and i.is_cpu] if func in INDEXING else []
    )
    placed = [x for x in tensors if x.ndim or not x.is_cpu]
    devices = {x.device for x in placed if not any(x is i for i in indices)}
    if len(devices) > 1 and func not in CROSSING:
        raise RuntimeError(f"{func} mixes {sorted(map(str, devices))}")
    device = kwargs.get("device") or (
        args[0].device if func in CROSSING else devices.pop()
    )
    device = (
        torch.device(device.type, device.index or 0) if device.type != "cpu" else device
    )
    if "device" in kwargs:
        kwargs = {**kwargs, "device": torch.device("cpu")}
    originals = {id(getattr(x, "values_", x)): x for x in tensors}
    args, kwargs = tree_map(lambda x: getattr(x, "values_", x), (args, kwargs))

    def wrap(x):
        if not isinstance(x, torch.Tensor):
            return x
        if id(x) in originals:
            return originals[id(x)]
        return x if device.type == "cpu" else OnCard(x, device)

    return tree_map(wrap, func(*args, **kwargs))


library = torch.library.Library("_", "IMPL")
library.fallback(
    lambda func, *args, **kwargs: compute(func, args, kwargs), "PrivateUse1"
)
factories = torch.library.Library("aten", "IMPL")
for op in aten.empty.memory_format, aten.empty_strided.default:
    factories.impl(op, lambda *a, op=op, **k: compute(op, a, k), "PrivateUse1")


class FromHost(TorchFunctionMode):
    """torch builds tensors from Python values by a route that such a device lacks."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=args[0].dtype).to(args[0].device)
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device"):
            device = kwargs.pop("device")
            return func(*args, **kwargs).to(device)
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            listed = list | range | np.ndarray
            index = [torch.as_tensor(i) if isinstance(i, listed) else i for i in index]
            values = [torch.as_tensor(value, dtype=args[0].dtype) for value in args[2:]]
            args = args[0], tuple(index), *values
        return func(*args, **kwargs)


def send_inputs(device, _, *inputs):
    return tree_map_only(torch.Tensor, lambda x: x.to(device), inputs)


def on_cards(subject):
    """Put half of the blocks on each card, as device_map="auto" would."""
    network = subject.network
    places = {
        "model.embed_tokens": 0,
        "model.rotary_emb": 0,
        "model.norm": 1,
        "lm_head": 1,
    }
    places.update({f"model.layers.{k}": k // 2 for k in range(4)})
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    for name, card in places.items():
        part = network.get_submodule(name).to(f"card:{card}")
        send = partial(send_inputs, torch.device("card", card))
        part.register_forward_pre_hook(send, with_kwargs=True)


def main():
    with pytest.raises(RuntimeError, match="mixes"):
        torch.ones(2, device="card:0") + torch.ones(2, device="card:1")
    with pytest.raises(RuntimeError, match="mixes"):
        torch.ones(2, device="card:0") @ torch.ones(2)

    for name in pass_names():
        job = Job(name, {"patching": "chains_matched"}.get(name, "chains"))
        expected = maker().ensure(job)
        runner = maker("root=cards")
        on_cards(runner.runtime.load())
        found = runner.ensure(job)
        pd.testing.assert_frame_equal(found.table(), expected.table(), atol=1e-4)
        print(name)

    states, distances = plant("hyperbolic", rows=40, features=50)
    target = matrix_target(distances)
    sizes = {"seeds": 1, "folds": 2}
    recipes = [Recipe(name, front, steps=3) for name, front in FRONTS.items()]

    def scores():
        fits = [sweep(states, target, geometries=GEOMETRIES, max_steps=10, **sizes)]
        fits += [
            workshop_fits(states, target, r, dim=2, curvature=1, **sizes)
            for r in recipes
        ]
        kept = Probe("euclidean").fit(states, distances).score(states, distances)
        return [*pd.concat(fits).stress, kept]

    expected = scores()
    for module in "sweep", "workshop", "estimator":
        sys.modules[f"helpers.probes.{module}"].default_device = lambda: "card:0"
    np.testing.assert_allclose(scores(), expected, atol=1e-3)
    print("probes")


if __name__ == "__main__":
    with FromHost(), torch.autograd.set_multithreading_enabled(False):
        main()
