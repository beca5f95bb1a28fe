"""Opening a saved model whole: with its own config, and with no weight missing or left over."""

import json
from collections.abc import Callable, Mapping
from math import inf
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from hf_neurocrf.encoders.base import WordModel
from hf_neurocrf.errors import DivergedError, NeuroCRFError
from hf_neurocrf.hub.saving import read_whole_save
from hf_neurocrf.models.configuration import NeuroCRFConfig


def open_model(from_pretrained: Callable[..., Any], name: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Call the stock `from_pretrained`, and return the model with the report of its loading."""
    folder = Path(name or ".", options.get("subfolder") or "")
    lenient = options.pop("ignore_mismatched_sizes", False)

    def load() -> Any:
        current = options | {"output_loading_info": True, "ignore_mismatched_sizes": True}
        if isinstance(config := options.get("config"), NeuroCRFConfig) and config.name_or_path == str(name):
            current["config"] = _up_to_date(config, folder)
        try:
            model, report = from_pretrained(name, *args, **current)
        except SafetensorError as error:
            raise NeuroCRFError(f"the weights in {name} are cut short or damaged: {error}") from error
        if not lenient:
            _check_weights(name, report)
            if not (torch.distributed.is_available() and torch.distributed.is_initialized()):  # they may be sharded
                check_finite(model, f"the model in {name}")
        if isinstance(model.encoder, WordModel) and any(weight.is_meta for weight in model.encoder.parameters()):
            raise NeuroCRFError("a small encoder cannot be offloaded: give it one device in device_map")
        return model, report

    return read_whole_save(folder, load)


def check_finite(model: torch.nn.Module, subject: str) -> None:
    """Raise if a weight is NaN or infinite. A bias of the head may be -inf, which forbids a label or a pair."""
    for name, weight in model.state_dict().items():
        if weight.is_floating_point() and weight.element_size() > 1 and weight.numel() and not weight.is_meta:
            least, most = weight.aminmax()  # unlike `isfinite`, this makes no copy
            may_forbid = "classifier." in name and name.endswith("bias")
            if not (most < inf and (least > -inf or may_forbid)):
                raise DivergedError(f"{subject} is broken: {name} holds NaN or infinite weights. Train it again")


def _up_to_date(config: NeuroCRFConfig, folder: Path) -> NeuroCRFConfig:
    """Return the config, or if a model was saved over it, the new one's with the caller's changes.

    The Auto classes read the config first and the weights later, and another process may save in between.
    """
    if config.as_read is None or not (folder / "config.json").is_file():
        return config
    saved = json.loads((folder / "config.json").read_text("utf-8"))
    if all(config.as_read.get(key) == value for key, value in saved.items()):
        return config
    old = NeuroCRFConfig.from_dict(config.as_read).to_dict()
    changes = {key: value for key, value in config.to_dict().items() if value != old.get(key)}
    return NeuroCRFConfig.from_dict(saved, **changes)


def _check_weights(name: Any, report: Mapping[str, Any]) -> None:
    mismatched = [key for key, *_ in report["mismatched_keys"]]
    unfit = {"missing": report["missing_keys"], "of another shape": mismatched, "unexpected": report["unexpected_keys"]}
    for problem, keys in unfit.items():
        if keys:
            raise NeuroCRFError(
                f"the weights in {name} do not belong to its config: {min(keys)} is {problem}. If that is meant, "
                "as with new labels or in a subclass with a new layer, pass ignore_mismatched_sizes=True"
            )
