"""Fine-tune with a plain Accelerate loop, on one device or several, on the model-labelled demo corpus.

accelerate launch examples/accelerate_loop.py --output runs/accelerate
"""

import argparse
from itertools import islice
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader
from transformers import DataCollatorForTokenClassification

from hf_neurocrf import NeuroCRFForTokenClassification, NeuroCRFTokenizer, encode_sentences, read_corpus, span_metrics

DATA = Path(__file__).parent / "data"
LABELS = ["O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC"]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--head", default="low-rank")
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--accumulate", type=int, default=2, help="Batches to an update.")
parser.add_argument("--output", default="runs/accelerate")
parser.add_argument("--cpu", action="store_true")
args = parser.parse_args()

accelerator = Accelerator(cpu=args.cpu)
set_seed(0)
tagger = NeuroCRFForTokenClassification.from_encoder_pretrained(args.encoder, labels=LABELS, head=args.head)
tokenizer = NeuroCRFTokenizer.from_encoder_pretrained(args.encoder)


def loader(name: str, shuffle: bool) -> DataLoader:
    features = encode_sentences(read_corpus(DATA / name), tokenizer, tagger.config)
    return DataLoader(features, 4, shuffle, collate_fn=DataCollatorForTokenClassification(tokenizer))


model, optimizer, training, test = accelerator.prepare(
    tagger, torch.optim.AdamW(tagger.parameters(), lr=1e-4), loader("train.conll", True), loader("test.conll", False)
)

model.train()
for epoch in range(1, args.epochs + 1):
    batches, losses = iter(training), []
    while group := list(islice(batches, args.accumulate)):
        # Dividing by the words of the whole update makes every word count alike, however batches are cut.
        words = accelerator.reduce(sum((batch["labels"] != -100).sum() for batch in group), "sum")
        for batch in group:
            loss = model(**batch, num_items_in_batch=words).loss * accelerator.num_processes  # gradients are averaged
            accelerator.backward(loss)
            losses.append(loss.item() * len(group))
        optimizer.step()
        optimizer.zero_grad()
    accelerator.print(f"epoch {epoch}: loss {sum(losses) / len(losses):.4f}")

model.eval()
rows = []
for batch in test:
    with torch.no_grad():
        predicted = model(**batch).logits.argmax(-1)
    pairs = list(zip(predicted.cpu().numpy(), batch["labels"].cpu().numpy(), strict=True))
    rows += accelerator.gather_for_metrics(pairs, use_gather_object=True)
scores = span_metrics(tagger.config)(list(zip(*rows, strict=True)))
accelerator.print(f"{accelerator.num_processes} processes scored {len(rows)} sentences: {scores}")

if accelerator.is_main_process:
    accelerator.unwrap_model(model).save_pretrained(args.output)
    tokenizer.save_pretrained(args.output)
accelerator.end_training()
