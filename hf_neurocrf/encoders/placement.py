"""A tagger around an encoder that is tied to a device: by a `device_map`, offloading, quantisation or Hub kernels."""

from typing import Any

import torch

# What the Trainer, PEFT and `save_pretrained` ask of the outermost model.
_QUANTIZATION = ("hf_quantizer", "is_quantized", "quantization_method", "is_loaded_in_4bit", "is_loaded_in_8bit")
# Where Transformers records that it has bound Hub kernels to a model's layers.
_KERNEL_STATE = ("_use_kernels", "_kernels_mode", "_kernels_device", "kernel_config")


def _of_encoder(name: str) -> Any:
    return property(
        lambda self: getattr(self.encoder, name),
        lambda self, value: setattr(self.encoder, name, value),
        doc=f"The encoder's `{name}`, since any Hub kernels are bound to its layers.",
    )


class KernelsOfEncoder:
    """Leaves a tagger's Hub kernels to its encoder, which binds them again whenever its mode changes.

    The Trainer turns them off through the outermost model, since `DataParallel`'s replicas would share bound layers.
    """

    use_kernels = _of_encoder("use_kernels")
    kernels_mode = _of_encoder("kernels_mode")
    set_use_kernels = _of_encoder("set_use_kernels")
    reset_kernels = _of_encoder("reset_kernels")
    _use_kernels = _of_encoder("_use_kernels")  # which `transformers.kernelize` sets


def encoder_alone(model: Any) -> Any:
    """Return the encoder of an encoder-decoder, and have it say which Hub kernels its layers were given."""
    encoder = model.get_encoder()
    vars(encoder).update({name: getattr(model, name) for name in _KERNEL_STATE if hasattr(model, name)})
    return encoder


def place_beside_encoder(model: Any) -> None:
    """Move a new tagger's own layers to its encoder's device, and have it say how that encoder was loaded."""
    encoder, device = model.encoder, input_device(model.encoder)
    own = {name: layer for name, layer in model.named_children() if layer is not encoder}
    for layer in own.values():
        layer.to(device)
    vars(model).update({name: getattr(encoder, name) for name in _QUANTIZATION if hasattr(encoder, name)})
    if places := getattr(encoder, "hf_device_map", None):
        model.hf_device_map = {f"encoder.{name}".rstrip("."): place for name, place in places.items()}
        model.hf_device_map |= dict.fromkeys(own, "cpu" if device.type == "cpu" else device.index or 0)


def input_device(model: torch.nn.Module) -> torch.device:
    """Return the device to put a model's inputs on: that of its first weight that is not offloaded, or else the CPU."""
    return next((weight.device for weight in model.parameters() if not weight.is_meta), torch.device("cpu"))
