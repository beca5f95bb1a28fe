"""Fine-tune a transformer under a CRF head with the stock Trainer, then reload it and tag a sentence.

    python examples/fine_tune.py --encoder distilbert/distilbert-base-uncased --output runs/fine-tuned

This is the usual token-classification script. The model line differs, and `span_metrics` saves writing
`compute_metrics`. The data is the model-labelled demo corpus.
"""

import argparse
from pathlib import Path

from datasets import Dataset
from transformers import AutoTokenizer, DataCollatorForTokenClassification, Trainer, TrainingArguments, pipeline

from hf_neurocrf import NeuroCRFForTokenClassification, read_corpus, span_metrics

DATA = Path(__file__).parent / "data"
LABELS = ["O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC"]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--head", default="low-rank")
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--output", default="runs/fine-tuned")
args = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(args.encoder)
model = NeuroCRFForTokenClassification.from_encoder_pretrained(args.encoder, labels=LABELS, head=args.head)


def align(example: dict) -> dict:
    """Label each word's first piece, and all else -100."""
    encoded = tokenizer(example["words"], is_split_into_words=True)
    labels, previous = [], None
    for word in encoded.word_ids():
        labels.append(-100 if word in (None, previous) else LABELS.index(example["tags"][word]))
        previous = word
    return {**encoded, "labels": labels}


def load(name: str) -> Dataset:
    return Dataset.from_list([{"words": s.words, "tags": s.tags} for s in read_corpus(DATA / name)]).map(align)


trainer = Trainer(
    model=model,
    args=TrainingArguments(args.output, learning_rate=1e-4, num_train_epochs=args.epochs, save_strategy="no"),
    train_dataset=load("train.conll"),
    data_collator=DataCollatorForTokenClassification(tokenizer),
    processing_class=tokenizer,
    compute_metrics=span_metrics(model.config),
)
trainer.train()
print(trainer.evaluate(load("test.conll")))
trainer.save_model()

tagger = pipeline("token-classification", model=args.output, aggregation_strategy="simple")
print(tagger("Ruth Ekwueme of Osprey Bank has moved to Lisbon."))
