"""What identifies a configuration of an experiment, in a form that is the same on any machine."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hf_neurocrf.corpus.arrow import as_sentences
from hf_neurocrf.encoder_names import SMALL_ENCODERS
from hf_neurocrf.encoders.config_fields import default_settings
from hf_neurocrf.encoders.lookup import profile_of
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.training.building.model_settings import InputSettings
from hf_neurocrf.training.experiments.log import Configuration
from hf_neurocrf.training.fitting.fingerprints import fingerprint, result_arguments
from hf_neurocrf.training.run import encoder_config
from hf_neurocrf.training.run_options import TrainingOptions

Job = Mapping[str, Any]  # arguments of `train`

_DATA = ("sentences", "validation", "test")
_ONLY_FOR_THE_CARD = ("data_name", "command")
_PRIVATE = ("token", "cache_dir", "proxies")  # they change no result, and the log may be shared


def identify(named: Mapping[str, Job]) -> dict[str, Configuration]:
    """Describe each named job by its data, the settings that it gives, and the defaults that it leaves in force."""
    data_digests: dict[tuple[int, ...], str] = {}  # jobs usually share their data, which is then read once
    configurations, digest_of = {}, cache(_digest)
    for name, job in named.items():
        if "sentences" not in job:
            raise NeuroCRFError(f"{name!r} has no sentences to train on")
        parts = [job.get(key) for key in _DATA]
        if (identity := tuple(map(id, parts))) not in data_digests:
            data_digests[identity] = fingerprint([as_sentences(part or []) for part in parts], None)
        given = result_arguments({key: job[key] for key in job.keys() - {*_DATA, *_ONLY_FOR_THE_CARD}})
        settings = _portable(given, digest_of)
        digest = fingerprint([], [data_digests[identity], settings, version("hf-neurocrf")])
        try:
            defaults = _defaults_in_force(job)
        except NeuroCRFError as error:
            raise NeuroCRFError(f"{name}: {error}") from error
        configurations[name] = Configuration(name, digest, settings, card=None, defaults=defaults)
    return configurations


def _defaults_in_force(job: Job) -> dict[str, Any]:
    """Return the defaults of the options, the encoder's recipe and the model's settings, less those that `job` sets."""
    options = TrainingOptions.among(dict(job))
    config = encoder_config(options.encoder, job["model_settings"])
    profile = profile_of(config, options.freeze_encoder)
    defaults = asdict(TrainingOptions()) | asdict(profile.recipe)
    if not isinstance(config, NeuroCRFConfig):  # a saved model brings its own settings
        defaults |= default_settings(NeuroCRFConfig) | dict(profile.tagger_defaults)
        defaults |= asdict(InputSettings(features=profile.spelling_features))
    if options.encoder in SMALL_ENCODERS:
        defaults |= default_settings(type(config))
    given = {name for name, value in {**job, **job["model_settings"]}.items() if value is not None}
    in_force = {name: defaults[name] for name in sorted(defaults.keys() - given) if defaults[name] is not None}
    return json.loads(json.dumps(in_force))


def _portable(value: Any, digest_of: Callable[[Path], str], key: str = "") -> Any:
    """Return settings as JSON values, with each file, folder, gazetteer and list of texts replaced by a digest."""
    if key == "gazetteers" and isinstance(value, Mapping):
        return {name: fingerprint([], sorted(phrases)) for name, phrases in value.items()}
    if key == "unlabelled":
        return fingerprint([], value)
    if isinstance(value, Mapping):
        names = (name for name in sorted(value) if value[name] is not None and name not in _PRIVATE)
        return {name: _portable(value[name], digest_of, name) for name in names}
    if isinstance(value, list | tuple):
        return [_portable(item, digest_of, key) for item in value]
    if key in ("vectors", "encoder", "teacher") and value not in SMALL_ENCODERS and (path := Path(str(value))).exists():
        return f"{path.resolve().name}#{digest_of(path)}"
    return json.loads(json.dumps(value, default=str))


def _digest(source: Path) -> str:
    """Return a digest of a file, or of the files in a model's folder other than its card."""
    paths = [source]
    if source.is_dir():
        paths = [path for path in source.iterdir() if path.is_file() and path.suffix != ".md"]
    digests = []
    for path in sorted(paths):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return fingerprint([], digests)
