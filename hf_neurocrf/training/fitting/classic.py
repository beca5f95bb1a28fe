"""Fitting a new features encoder by L-BFGS, as a classic CRF is fitted. The Trainer fits every other model."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from hf_neurocrf.encoders.indicators.features_model import FeaturesModel
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.kernels.indicators import find_rows
from hf_neurocrf.linear.fitting import Choice, fit
from hf_neurocrf.linear.lbfgs import Search
from hf_neurocrf.linear.objective import Corpus, Limits
from hf_neurocrf.linear.weights import ONES, Items
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.text.vocabulary import PAD_ID, UNKNOWN_ID
from hf_neurocrf.training.recasing import RecasedRows
from hf_neurocrf.training.run_options import TrainingOptions

SETTINGS = ("c1", "c2", "max_iterations")  # the fields of `FeaturesConfig` that only L-BFGS reads

_MARGIN = 2.0  # by which each gold label should win. On small data that gains about half a point of F1.
_SHARPENING = 1.3  # about what the margin multiplies the scores by, which would leave probabilities too sure
_LEAST_WEIGHT = 0.02  # smaller ones take a fifth of the bytes, and under 0.1 of F1
# The fields of `TrainingArguments` that say nothing of how to fit.
_NEUTRAL = ("seed", "data_seed", "full_determinism", "disable_tqdm", "log_level", "push_to_hub", "hub_", "run_name")
_AS_USUAL = [("use_cpu", True), ("report_to", "none"), ("report_to", []), ("save_strategy", "no")]
_PLAIN_ROW = {"input_ids", "attention_mask", "word_mask", "feature_ids", "labels"}


def suits_lbfgs(
    model: NeuroCRFForTokenClassification,
    training: RecasedRows,
    options: TrainingOptions,
    settings: Mapping[str, Any],
    arguments: Mapping[str, Any],
    processes: int,
) -> bool:
    """Tell whether a run is of a classic CRF on complete labels, and whether nothing in it asks for the Trainer.

    `settings` and `arguments` are the model's and the Trainer's, as the user gave them.
    """
    config = model.config
    given = [name for name in arguments if not (name.startswith(_NEUTRAL) or (name, arguments[name]) in _AS_USUAL)]
    given += [name for name in ("head_learning_rate", "patience", "adversarial") if getattr(options, name)]
    given += [name for name, value in settings.items() if name.endswith("dropout") and value is not None]
    obstacles = {
        "another encoder": options.encoder != "features",
        "another head, or further layers": config.head != "low-rank" or config.has_word_layers,
        "hidden_size": model.classifier.hidden_size != config.num_labels,
        "labels that are nested, incomplete or a teacher's": not training[0].keys() <= _PLAIN_ROW,
        "several processes": processes > 1,
    }
    reasons = [*filter(obstacles.get, obstacles), *given]
    if reasons and (unused := [name for name in SETTINGS if name in settings]):
        raise NeuroCRFError(
            f"{unused[0]} is for L-BFGS, but this run needs the Trainer, for {reasons[0]}: leave out {unused[0]}"
        )
    return not reasons


@torch.no_grad()
def fit_classic(model: NeuroCRFForTokenClassification, training: RecasedRows, is_quiet: bool) -> dict[str, float]:
    """Fit the indicators' weights and the transitions, and keep those that matter. Return the iterations as "epoch"."""
    encoder: Any = model.encoder
    head: Any = model.classifier
    legal = np.ones((head.num_labels + 1,) * 2, bool)
    legal[1:, 1:], legal[0, 1:], legal[1:, 0] = head.legal_pairs, head.legal_start, head.legal_end
    search = Search(**{name: getattr(encoder.config, name) for name in SETTINGS})
    choice, threads = Choice(all_possible_transitions=True), torch.get_num_threads()
    steps = fit(_corpus(encoder, training), Limits.of(legal), choice, search, threads)
    fitted, iterations = next(steps), 0
    for fitted in tqdm(steps, total=search.max_iterations, leave=False, disable=is_quiet or None):  # noqa: B007
        iterations += 1
    rows, labels, values = fitted.pruned(head.num_labels, _LEAST_WEIGHT)
    encoder.keep_only(rows, labels, values / _SHARPENING)
    model.config.text_config = encoder.config
    head.transition_bias.copy_(torch.from_numpy(fitted.transitions / _SHARPENING) / head.transition_scale)
    return {"epoch": iterations}


def _corpus(encoder: FeaturesModel, training: RecasedRows) -> Corpus:
    """Return the rows, and copies of a fifth of them in another case and, as raw text is, without columns."""
    rows = [*(training[index] for index in range(len(training))), *training.recased()]
    lengths, tags = np.array([len(row["labels"]) for row in rows]), _flat(rows, "labels")
    ids = np.column_stack([_flat(rows, "input_ids"), _flat(rows, "feature_ids").reshape(len(tags), -1)])
    ids[lengths[: len(training)].sum() :, ids.shape[1] - encoder.config.num_columns :] = 0
    ids[ids[:, 0] == UNKNOWN_ID, 0] = PAD_ID  # only numbers and ids are unknown here, and a new name is not like them
    starts, fired = find_rows(ids, lengths, *encoder.templates.as_arrays(), encoder.keys.numpy())
    return Corpus(Items(starts, fired, ONES), lengths, tags, _MARGIN)


def _flat(rows: Sequence[Mapping[str, Any]], name: str) -> np.ndarray:
    values = chain.from_iterable(row.get(name, ()) for row in rows)
    return np.fromiter(chain.from_iterable(values) if name == "feature_ids" else values, np.int64)
