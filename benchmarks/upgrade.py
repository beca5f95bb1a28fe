"""A softmax tagger's scores as it is, and as a constrained CRF with no training.

python benchmarks/upgrade.py dslim/bert-base-NER TEST
"""

import json
import sys

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from hf_neurocrf import NeuroCRFForTokenClassification, Tagger, read_corpus
from hf_neurocrf.tags.scoring import score_tags

name, test = sys.argv[1:]
sentences = sorted(read_corpus(test), key=lambda sentence: len(sentence.words))
tagger = Tagger(NeuroCRFForTokenClassification.from_token_classifier(name), AutoTokenizer.from_pretrained(name))
softmax = AutoModelForTokenClassification.from_pretrained(name)
words = [sentence.words for sentence in sentences]

before = []
for first in range(0, len(words), 32):
    batch = tagger.tokenizer(words[first : first + 32], is_split_into_words=True, padding=True, return_tensors="pt")
    word_mask = batch.pop("word_mask").bool()
    with torch.inference_mode():
        best = softmax(**batch).logits.argmax(-1)
    before += [
        [softmax.config.id2label[i] for i in row[mask].tolist()] for row, mask in zip(best, word_mask, strict=True)
    ]

scheme = tagger.model.config.tag_scheme
gold = [scheme.rewrite(sentence.tags) for sentence in sentences]
for model, tags in [("softmax", before), ("upgraded", tagger.tag(words))]:
    illegal = sum(map(scheme.count_illegal, tags))
    print(json.dumps({"model": model, "f1": score_tags(gold, tags, scheme).f1, "illegal_transitions": illegal}))
