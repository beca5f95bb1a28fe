"""Reading what follows the encoder in a fine-tuned tagger's checkpoint: further layers, a linear one, and any CRF."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers import AutoModelForTokenClassification, AutoTokenizer, PreTrainedConfig

from hf_neurocrf.chain import CRF
from hf_neurocrf.encoders.transformer import probe_inputs
from hf_neurocrf.errors import NeuroCRFError
from hf_neurocrf.hub.loading import no_loading_report
from hf_neurocrf.tags.label_lists import FILLER, usual_tags
from hf_neurocrf.tags.spans import OUTSIDE, parse_tag

_CRF_WEIGHTS = ("transitions", "start_transitions", "end_transitions")  # pytorch-crf's
_NOT_A_TAGGER = re.compile("For(SequenceClassification|MultipleChoice|QuestionAnswering)$")
_NOT_FOR_TAGGING = re.compile(r"(^|\.)(pooler|cls|lm_head|position_ids)(\.|$)")  # what pretraining leaves behind
_PROBE_ROWS, _PROBE_LENGTH, _ENOUGH_SPANS = 192, 4, 30
_IOB1_SHARE = 0.02  # of the spans after an O, which open with B


class TokenClassifier(NamedTuple):
    """The parts of a fine-tuned tagger that a CRF model takes over."""

    labels: list[str]
    layers: dict[str, nn.Module]  # those between the encoder and `linear`, by the stock class's names for them
    linear: nn.Linear
    crf: CRF | None
    encoder_prefix: str | None  # what the names of the encoder's weights start with, if not what the stock class has
    scheme: str | None = None  # IOB1 or IOB2, if its labels could be either and its answers show which


@torch.no_grad()
@no_loading_report()
def read_token_classifier(name: str, hub_options: Mapping[str, Any]) -> TokenClassifier:
    """Read a checkpoint. Raises unless every weight that it tags with has a place in the result."""
    options = {"output_loading_info": True, "ignore_mismatched_sizes": True, **hub_options}
    source, report = AutoModelForTokenClassification.from_pretrained(name, **options)
    if source.config.model_type == "neurocrf":
        raise NeuroCRFError(f"{name} is a NeuroCRF already: open it with from_pretrained")
    if any(map(_NOT_A_TAGGER.search, source.config.architectures or ())):
        raise NeuroCRFError(f"{name} is a {source.config.architectures[0]}, no tagger: use from_encoder_pretrained")
    layers = {key: layer for key, layer in source.named_children() if layer is not source.base_model}
    *between, last = [key for key, layer in layers.items() if list(layer.parameters())]
    prefix = _encoder_prefix(report, source.base_model_prefix)
    others = {key for key in _unread(report) if not (prefix and key.startswith(prefix))}
    renamed = _renamings(others, last if f"{last}.weight" in report["missing_keys"] else None)
    renamed |= {f"^{re.escape(prefix)}": f"{source.base_model_prefix}."} if prefix else {}
    if renamed:
        holder = _with_crf(type(source), "crf." in renamed.values())
        source, report = holder.from_pretrained(name, key_mapping=renamed, **options)
    if report["mismatched_keys"]:
        raise NeuroCRFError(
            f"the weights in {name} are not for the {source.config.num_labels} labels of its config.json: "
            "give that file the right id2label"
        )
    if set(report["missing_keys"]) - {f"{last}.bias"}:  # a layer without a bias gets one of zeros
        raise NeuroCRFError(f"{name} is not a trained token classifier: it has no {min(report['missing_keys'])}")
    if unread := _unread(report):
        raise NeuroCRFError(f"{name} has weights that an upgrade would drop, such as {min(unread)}")
    labels = [source.config.id2label[index] for index in range(source.config.num_labels)]
    kept = {key: getattr(source, key) for key in between}
    found = TokenClassifier(labels, kept, getattr(source, last), getattr(source, "crf", None), prefix)
    if not (isinstance(found.linear, nn.Linear) and _gives_the_logits(found, source)):
        raise NeuroCRFError(f"{name} does more after its encoder than run its layers in turn, which a CRF cannot keep")
    return found._replace(scheme=_learnt_scheme(source, labels, _special_tokens(name, hub_options)))


def classifier_layers(config: PreTrainedConfig, names: Sequence[str]) -> nn.Sequential:
    """Make the named layers of an encoder's stock token classifier, with weights that are yet to be set."""
    if not names:
        return nn.Sequential()
    with torch.device("meta"):  # so that its encoder takes no memory
        stock = AutoModelForTokenClassification.from_config(deepcopy(config), trust_remote_code=False)
    return nn.Sequential(*map(stock.get_submodule, names)).to_empty(device=torch.get_default_device())


def _special_tokens(name: str, hub_options: Mapping[str, Any]) -> list[int]:
    """Return the ids with which a checkpoint's tokenizer frames a text, or none if it has no tokenizer."""
    with suppress(OSError, ValueError):
        return AutoTokenizer.from_pretrained(name, **{"trust_remote_code": False, **hub_options})("")["input_ids"]
    return []


def _learnt_scheme(source: Any, labels: list[str], frame: list[int]) -> str | None:
    """Tell IOB1 from IOB2, whose labels are the same, by how the tagger opens spans among random tokens in a `frame`.

    One that learnt IOB1 all but never writes B after O. Under IOB2's constraints it would lose most of its spans.
    """
    tags = [parse_tag(OUTSIDE if tag == FILLER else tag) for tag in usual_tags(labels)]
    if {tag.prefix for tag in tags} != {OUTSIDE, "B", "I"}:
        return None
    draw, vocabulary, first = Random(0).choices, range(source.get_input_embeddings().num_embeddings), len(frame[:1])
    ids = torch.tensor([[*frame[:1], *draw(vocabulary, k=_PROBE_LENGTH), *frame[1:]] for _ in range(_PROBE_ROWS)])
    paths = source(**probe_inputs(source.base_model, ids)).logits[:, first : first + _PROBE_LENGTH].argmax(-1)
    rows = ([parse_tag(OUTSIDE), *map(tags.__getitem__, path)] for path in paths.tolist())
    openers = Counter(tag.prefix for row in rows for before, tag in pairwise(row) if before.type is None)
    if (spans := openers["B"] + openers["I"]) < _ENOUGH_SPANS:
        return None
    return "IOB1" if openers["B"] <= _IOB1_SHARE * spans else "IOB2"


def _unread(report: Mapping[str, Any]) -> set[str]:
    return {key for key in report["unexpected_keys"] if not _NOT_FOR_TAGGING.search(key)}


def _encoder_prefix(report: Mapping[str, Any], stock_prefix: str) -> str | None:
    """If the encoder's weights are missing, find them among the unread ones, and return how their names start."""
    missing = [key.removeprefix(f"{stock_prefix}.") for key in report["missing_keys"] if key.startswith(stock_prefix)]
    longest = max(missing, key=len, default=None)
    return next((key.removesuffix(longest) for key in _unread(report) if longest and key.endswith(longest)), None)


def _renamings(unread: set[str], missing_layer: str | None) -> dict[str, str]:
    """Find a CRF among the unread weights, and a linear layer of another name. Return patterns that rename them."""
    renamed = {}
    for owner in {key.rpartition(".")[0] for key in unread}:
        weights = {key.removeprefix(f"{owner}.") for key in unread if key.startswith(f"{owner}.")}
        if weights == set(_CRF_WEIGHTS):
            renamed[rf"^{re.escape(owner)}\."] = "crf."
        elif weights - {"bias"} == {"weight"} and missing_layer:
            renamed[rf"^{re.escape(owner)}\."] = f"{missing_layer}."
    return renamed if len(set(renamed.values())) == len(renamed) else {}


def _with_crf(stock: Any, has_crf: bool) -> Any:
    class WithCRF(stock):
        def __init__(self, config: Any) -> None:
            super().__init__(config)
            self.crf = CRF(config.num_labels)

    return WithCRF if has_crf else stock


def _gives_the_logits(found: TokenClassifier, source: Any) -> bool:
    inputs = probe_inputs(source.base_model)
    try:
        logits = nn.Sequential(*found.layers.values(), found.linear)(source.base_model(**inputs)[0])
    except (RuntimeError, TypeError):  # the layers do not fit one after another
        return False
    return torch.allclose(logits, source(**inputs).logits, atol=1e-4)
