"""A training step of bert-base under each CRF head, and as a stock tagger. The weights are random."""

from collections.abc import Callable

import torch
from transformers import BertConfig, BertForTokenClassification

from benchmarks.speed.peers import Ragged
from benchmarks.speed.timing import race
from hf_neurocrf.models.configuration import NeuroCRFConfig
from hf_neurocrf.models.modeling import NeuroCRFForTokenClassification
from hf_neurocrf.tags.schemes import get_scheme

LABELS = get_scheme("BIOES").complete_labels(["O", "B-LOC", "B-MISC", "B-ORG", "B-PER"])
SHAPES = [(16, 32, len(LABELS)), (32, 128, len(LABELS)), (32, 512, len(LABELS))]


def measure(device: str, shape: tuple[int, int, int], **encoder: int) -> dict:
    steps = {head: _step(head, device, shape, encoder) for head in ("stock", "low-rank", "full-rank")}
    return {"check": "bert step", "shape": shape, "timings": race(steps)}


def _step(head: str, device: str, shape: tuple[int, int, int], encoder: dict[str, int]) -> Callable[[], None]:
    """Return a function that takes one training step, in bfloat16 autocast and with fused AdamW."""
    labels = dict(enumerate(LABELS))
    with torch.device(device):
        if head == "stock":
            model = BertForTokenClassification(BertConfig(id2label=labels, **encoder))
        else:
            config = NeuroCRFConfig(text_config=BertConfig(**encoder), id2label=labels, head=head)
            model = NeuroCRFForTokenClassification(config)
    model.train()
    _, ids, mask = Ragged.draw(shape, device)
    batch = {"input_ids": ids, "attention_mask": mask.long(), "labels": torch.where(mask, 0, -100)}
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step() -> None:
        with torch.autocast(device, torch.bfloat16):
            loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
