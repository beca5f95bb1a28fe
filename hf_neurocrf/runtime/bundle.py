"""Opening a bundle: a folder that holds all that tagging needs, as JSON, arrays and ONNX graphs."""

import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load as read_arrays
from tokenizers import Tokenizer

from hf_neurocrf.errors import DivergedError, NeuroCRFError
from hf_neurocrf.limits import checked_layers
from hf_neurocrf.runtime.core import Core, Score
from hf_neurocrf.runtime.entities import TextTagger
from hf_neurocrf.runtime.graphs import ENCODER_FILE, LAYERS_FILE, GraphScorer
from hf_neurocrf.runtime.head import ArrayHeads, layer_prefix
from hf_neurocrf.runtime.indicator_scorer import ARRAYS, IndicatorScorer, are_sound
from hf_neurocrf.runtime.labels import Labels
from hf_neurocrf.runtime.rules.rule_set import Rules
from hf_neurocrf.runtime.window_scorer import WindowScorer
from hf_neurocrf.tags.label_lists import usual_tags
from hf_neurocrf.tags.schemes import get_scheme, scheme_of_labels
from hf_neurocrf.tags.spans import OUTSIDE
from hf_neurocrf.text.features.hand_features import HandFeatures
from hf_neurocrf.text.features.word_pieces import PIECES_PER_WORD
from hf_neurocrf.text.saved_splitting import saved_splitting
from hf_neurocrf.text.token_ids import PieceIds, TokenSettings, WordIds

FORMAT_VERSION = 2
SETTINGS_FILE, TOKENIZER_FILE, WEIGHTS_FILE = "bundle.json", "tokenizer.json", "weights.safetensors"


def load(folder: str | Path) -> TextTagger:
    """Open a bundle, which `neurocrf export --bundle` or `export_bundle` wrote. No code from the folder is run.

    Args:
        folder: the bundle's folder.

    Returns:
        A tagger to call with a text or a list of texts. It gives the entities that the model's pipeline gives with
        `aggregation_strategy="simple"`.

    Raises:
        NeuroCRFError: if the folder holds no bundle, a damaged one, or one of a later format.

    Examples:
        >>> from hf_neurocrf import export_bundle, read_corpus, train
        >>> from hf_neurocrf.runtime import load
        >>> run = train(read_corpus("examples/data/train.conll"), "runs/tagger")
        >>> export_bundle(run.model, run.tokenizer, "runs/bundle")
        >>> [(found["entity_group"], found["word"]) for found in load("runs/bundle")("It rained in Port Arden.")]
        [('LOC', 'Port Arden')]
    """
    folder = Path(folder)
    if not is_bundle(folder):
        raise NeuroCRFError(f"{folder} holds no {SETTINGS_FILE}: make a bundle with export_bundle or neurocrf export")
    try:
        settings = json.loads((folder / SETTINGS_FILE).read_bytes())
        tagger = TextTagger(_core(folder, settings), settings.get("data_columns"), settings.get("data_digests", ()))
        tagger.rules = Rules(**settings["rules"]) if "rules" in settings else None
        return tagger
    except (NeuroCRFError, MemoryError):
        raise
    except Exception as error:  # the readers of a damaged file raise errors of many types
        raise NeuroCRFError(f"cannot open the bundle {folder}: {type(error).__name__}: {error}") from error


def new_scorer(arrays: Mapping[str, np.ndarray]) -> Score:
    """Return the function that gives scores, for the arrays of a window or a features model."""
    return IndicatorScorer(arrays) if "keys" in arrays else WindowScorer(arrays)


def is_bundle(folder: str | Path) -> bool:
    return Path(folder).is_dir() and Path(folder, SETTINGS_FILE).is_file()


def holds_rules(folder: str | Path) -> bool:
    """Tell whether a folder is a bundle with rules, without opening its model."""
    with suppress(OSError, ValueError, TypeError):  # `load` says what is wrong
        return "rules" in json.loads(Path(folder, SETTINGS_FILE).read_bytes())
    return False


def _core(folder: Path, settings: dict[str, Any]) -> Core:
    if (version := settings["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise NeuroCRFError(f"this bundle has format version {version!r:.20}: upgrade hf-neurocrf to open it")
    if damaged := {name for name, _ in checksums(folder).items() ^ settings["checksums"].items()}:
        raise NeuroCRFError(f"{folder / min(damaged)} is damaged, missing or another bundle's: copy the folder again")
    names = settings["labels"]
    tags = usual_tags(names, settings["scheme"])
    scheme = scheme_of_labels(tags, settings["scheme"])
    data_scheme = get_scheme(settings["data_scheme"]) if settings["data_scheme"] else scheme
    backend = Tokenizer.from_buffer((folder / TOKENIZER_FILE).read_bytes())
    hand, tokens = HandFeatures(settings["hand_features"]), settings["tokens"]
    splitting = saved_splitting(settings["splitting"], backend, OUTSIDE in tags)
    ids = PieceIds(backend, hand, splitting, TokenSettings(**tokens)) if tokens else WordIds(backend, hand, splitting)
    arrays = read_arrays((folder / WEIGHTS_FILE).read_bytes())
    layers = checked_layers(settings.get("span_layers", 1))
    check_shapes(arrays, len(names), layers, None if settings["graphs"] else hand)
    if broken := not_finite(arrays):
        raise DivergedError(f"the bundle {folder} is broken: {broken} holds NaN or infinite weights")
    score: Score
    if graphs := settings["graphs"]:
        score = GraphScorer(folder, ArrayHeads(arrays), **graphs, batch_tokens=settings["batch_tokens"])
    else:
        score = new_scorer(arrays)
    labels = Labels(names, scheme, data_scheme, settings["constrained"], layers)
    return Core(labels, ids, score, splitting, settings["batch_tokens"])


def checksums(folder: Path) -> dict[str, int]:
    """Return the CRC-32 of each file of a bundle but its settings, which hold these."""
    found = {}
    for name in (TOKENIZER_FILE, WEIGHTS_FILE, ENCODER_FILE, f"{ENCODER_FILE}.data", LAYERS_FILE):
        if (folder / name).exists():
            with (folder / name).open("rb") as file:
                found[name] = reduce(lambda crc, block: zlib.crc32(block, crc), iter(partial(file.read, 2**20), b""), 0)
    return found


def not_finite(arrays: Mapping[str, np.ndarray]) -> str | None:
    """Return the name of the first array that holds NaN, or an infinity that has no meaning."""
    for name, array in arrays.items():
        # -inf forbids a label or a pair, and the activation may have no upper bound.
        allowed = -np.inf if name.endswith(("transitions", "start", "end", "bias")) and name != "hidden_bias" else 0
        if name != "bounds" and not (np.isfinite(array) | (array == allowed)).all():
            return name
    return None


def check_shapes(arrays: dict[str, Any], labels: int, layers: int, hand: HandFeatures | None) -> None:
    """Refuse arrays that do not fit together, since the kernels check no bounds. A model with no graph gives `hand`."""
    hidden = arrays["weight"].shape[-1]
    expected = {"weight": (labels, hidden), "bias": (labels,), "start": (labels,), "end": (labels,)}
    if "legal" in arrays:
        pairs = arrays["legal"].sum()
        expected |= {"legal": (labels, labels), "pair_weight": (pairs, hidden), "pair_bias": (pairs,)}
        expected |= {"first_weight": (labels, hidden)}
    else:
        expected |= {"transitions": (labels, labels)}
    expected = {layer_prefix(layer) + name: shape for layer in range(layers) for name, shape in expected.items()}
    if missing := expected.keys() - arrays.keys():
        raise ValueError(f"it has no array {min(missing)!r}")
    if hand is not None and "keys" in arrays:
        if not are_sound(arrays, 1 + len(hand.sizes)):
            raise ValueError("its indicators' arrays do not fit together")
        arrays = {name: array for name, array in arrays.items() if name not in ARRAYS}
    elif hand is not None:
        feature_sizes = hand.sizes[PIECES_PER_WORD * len(hand.pieces) :]
        for column, size in enumerate([max(len(arrays["embeddings.0"]), 1), *feature_sizes]):
            width = len(arrays[f"scales.{column}"])
            expected |= {f"embeddings.{column}": (size, width), f"scales.{column}": (width,)}
        width = len(arrays["scales.0"])  # what is left of a word's embedding
        for index, pieces in enumerate(hand.pieces):
            expected[f"pieces.{index}"] = (pieces.size, min(arrays[f"pieces.{index}"].shape[-1], width))
            width -= expected[f"pieces.{index}"][1]
        if "vectors" in arrays:
            expected |= {"vectors": (max(len(arrays["vectors"]), 1), width), "vector_scales": (width,)}
        expected |= {"hidden_bias": (hidden,), "hidden_weight": (hidden, arrays["hidden_weight"].shape[-1])}
        expected |= {"boundary": (len(arrays["boundary"]),), "bounds": (2,)}
    for name, array in arrays.items():
        if array.shape != expected.get(name) or array.dtype != ("bool" if name.endswith("legal") else "float32"):
            raise ValueError(f"its array {name!r:.40} does not fit the others")
