"""Checks on the settings of a model, so that none is misread or ignored. The configs check their own fields."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from hf_neurocrf.encoders.base import WordConfig
from hf_neurocrf.encoders.config_fields import Number, derived_fields, own_fields, rate, setting, validated
from hf_neurocrf.encoders.lookup import small_encoders
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.messages import argument
from hf_neurocrf.models.configuration import OWN_FIELDS, NeuroCRFConfig


@validated
@dataclass
class InputSettings:
    """The settings of `build_model` that are not fields of any config."""

    features: list[str] | tuple[str, ...] | None = setting(None, "a list of strings")
    dropout: Number | None = rate(None)
    vectors: list[str | Path] | tuple[str | Path, ...] | str | Path = setting((), "a list of files or models")
    vectors_encoding: str = setting("utf-8", "a name")
    lowercase: bool = setting(True, "true or false")
    min_count: int = setting(1, "a positive whole number", lambda count: count > 0)

    @classmethod
    def among(cls, settings: Mapping[str, Any]) -> Self:
        """Pick these settings out from the rest, and check their values. None stands for the default."""
        return cls(**{each.name: settings[each.name] for each in fields(cls) if settings.get(each.name) is not None})

    @property
    def vector_sources(self) -> Sequence[str | Path]:
        """`vectors` as a list, since one source may be given alone."""
        return [self.vectors] if isinstance(self.vectors, str | Path) else self.vectors


def check_setting_names(encoder: str | Path, settings: Mapping[str, Any]) -> None:
    """Refuse settings that a new model on this encoder would not use, or that contradict each other.

    On a transformer, a name that no small encoder knows passes, since it goes to the transformer's `from_pretrained`.
    """
    configs: dict[Any, type[WordConfig]] = {name: model.config_class for name, model in small_encoders().items()}
    given = {name for name, value in settings.items() if value is not None and not _is_empty_list(value)}
    if derived := given & derived_fields(NeuroCRFConfig).union(*map(derived_fields, configs.values())):
        raise NeuroCRFError(f"{min(derived)} is not a setting: it follows from the data")
    known = OWN_FIELDS | {"features", "dropout"}
    if encoder in configs:
        known = (known - {"feature_dim"}) | _settings_of(configs[encoder])  # the tagger's own is for a transformer
    if given >= {"vectors", "word_dim"}:
        raise NeuroCRFError(f"{argument('vectors')} decides word_dim: give one of them")
    for name in sorted(settings.keys() - known):
        if takers := [other for other, config_class in configs.items() if name in _settings_of(config_class)]:
            raise NeuroCRFError(f"{argument(name)} can be set only for another encoder: {', '.join(takers)}")
        if encoder in configs:
            raise NeuroCRFError(f"unknown setting {name!r}: see NeuroCRFConfig and {configs[encoder].__name__}")


def listed_gazetteers(gazetteers: Mapping[str, Iterable[str]] | None) -> dict[str, list[str]]:
    """Check the gazetteers, and return each as a list, which unlike an iterator can be read many times."""
    if not isinstance(gazetteers or {}, Mapping):
        raise NeuroCRFError("gazetteers must map each name to a list of phrases")
    listed = {}
    for name, phrases in (gazetteers or {}).items():
        if isinstance(phrases, str) or not isinstance(phrases, Iterable):
            raise NeuroCRFError(f"the gazetteer {name!r} must be a list of phrases: read a file with read_gazetteer")
        listed[name] = list(phrases)
        if odd := [phrase for phrase in listed[name] if not isinstance(phrase, str)]:
            raise NeuroCRFError(f"the gazetteer {name!r} must hold strings, but has {odd[0]!r:.80}")
    return listed


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not value


def _settings_of(config_class: type[WordConfig]) -> set[str]:
    vector_settings = {"vectors", "vectors_encoding"} if config_class.takes_vectors else set()
    return own_fields(config_class) | {"lowercase", "min_count"} | vector_settings
