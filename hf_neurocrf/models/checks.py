"""Checks on a configuration's fields."""

from dataclasses import fields
from math import inf
from numbers import Integral, Real
from typing import Any

from transformers import PreTrainedConfig

from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.limits import MAX_LAYER_SIZE


def own_fields(kind: type[PreTrainedConfig]) -> set[str]:
    return {field.name for field in fields(kind)} - {field.name for field in fields(PreTrainedConfig)}


def check_sizes(config: Any, *names: str, least: int = 1) -> None:
    for name in names:
        if not (isinstance(value := getattr(config, name), Integral) and least <= int(value) <= MAX_LAYER_SIZE):
            raise NeuroCRFError(f"{name} must be a whole number from {least} to {MAX_LAYER_SIZE:,}, got {value!r}")


def check_rates(config: Any, *names: str) -> None:
    for name in names:
        if not (isinstance(value := getattr(config, name), Real) and 0 <= float(value) < 1):
            raise NeuroCRFError(f"{name} must be at least 0 and under 1, got {value!r}")


def check_scales(config: Any, *names: str) -> None:
    for name in names:
        if not (isinstance(value := getattr(config, name), Real) and 0 < float(value) < inf):
            raise NeuroCRFError(f"{name} must be a positive number, got {value!r}")
