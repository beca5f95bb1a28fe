"""Stand-ins for the Hub kernels that Transformers binds on CUDA. They run on the CPU, and cannot be exported."""

from dataclasses import dataclass

import pytest
import torch
from torch import nn


def _outside_torch(values):
    return torch.from_numpy(values.numpy(force=True))


@dataclass(frozen=True)
class _Repository:
    layer_name: str
    mode: str

    def load(self):
        def activation(self, input):
            return _outside_torch(type(self).forward(self, input))

        def rotary(self, q, k, cos, sin, unsqueeze_dim=1):
            return _outside_torch(q), _outside_torch(k)

        forward = rotary if self.layer_name == "rotary_pos_emb" else activation
        forward.mode = self.mode
        return type("Kernel", (nn.Module,), {"forward": forward})


def stand_in_kernels():
    """Return a context in which Transformers finds these kernels."""
    kernels = pytest.importorskip("kernels")
    modes = {kernels.Mode.TRAINING: "training", kernels.Mode.INFERENCE: "inference"}
    return kernels.use_kernel_mapping(
        {
            name: {"cpu": {mode: _Repository(name, word) for mode, word in modes.items()}}
            for name in ("RMSNorm", "GeLU", "SiLU", "rotary_pos_emb")
        }
    )


def bound_kernels(model):
    """Return the mode of each layer's kernel, and of each function's."""
    layers = [each for module in model.modules() for each in (module, *vars(module).get("_kernel_funcs", {}).values())]
    return {layer: layer.forward.mode for layer in layers if hasattr(layer.forward, "mode")}
