"""What a student should learn from a softmax teacher: its best path, or its whole distribution.

python -m benchmarks.lessons DATA TEACHER --scores FILE [--seeds 1 2 3]

TEACHER is an upgraded IOB2 tagger or its bundle. Its scores for the texts are kept in --scores.
"""

import json
from argparse import ArgumentParser
from pathlib import Path

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from benchmarks.news import find, news
from hf_neurocrf import ChainCRF, Sentence, Tagger, build_model, read_corpus
from hf_neurocrf.inference.taggers import open_tagger
from hf_neurocrf.tags.schemes import get_scheme

TEXTS, EPOCHS, BATCH_SIZE = 2048, 6, 32
LESSONS = {"best path": None, "distribution": 1.0, "distribution at temperature 2": 2.0}


def teachers_scores(name: str, texts: list[str]) -> tuple[list[str], list[list[str]], list[torch.Tensor]]:
    """Return the teacher's labels, and each passage's words and emissions."""
    core = open_tagger(name).core
    splits = (core.splitting.split(text, core.ids.token_ranges) for text in texts)
    passages = [
        (split.words[passage], {name: values[passage] for name, values in split.columns.items()})
        for split in splits
        for passage in split.passages
    ]
    batches = (
        core.score(core.ids.encode([words], [columns]), core.splitting.max_tokens)[0] for words, columns in passages
    )
    emissions = [torch.tensor(batch.emissions[batch.mask.ravel()]) for batch in batches]
    return core.labels.names, [words for words, _ in passages], emissions


def student_f1(temperature: float | None, seed: int) -> float:
    transformers.set_seed(seed)
    labels = get_scheme("BIOES").complete_labels(names)
    model, tokenizer = build_model([Sentence(w, ["O"] * len(w)) for w in words], labels, vectors=[vectors])
    # Each legal path in BIOES is one in IOB2, with S for B and E for I, so this chain is exactly the teacher's.
    columns = [names.index(label.replace("S-", "B-", 1).replace("E-", "I-", 1)) for label in labels]
    pairs, start, end = (torch.where(legal, 0.0, -torch.inf) for legal in model.config.constraints)
    batches = [rows.tolist() for _ in range(EPOCHS) for rows in torch.randperm(len(words)).split(BATCH_SIZE)]
    decayed = [{"params": [p], "weight_decay": 0.1 * ("bias" not in name)} for name, p in model.named_parameters()]
    optimizer = torch.optim.AdamW(decayed, 3e-3, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, len(batches))
    model.train()
    for rows in batches:
        student = model.distribution(**tokenizer.encode_batch([words[row] for row in rows], [{}] * len(rows)))
        emissions = pad_sequence([scores[row] for row in rows], batch_first=True)[..., columns] / (temperature or 1)
        teacher = ChainCRF(emissions, pairs, mask=student.mask, start=start, end=end)
        losses = teacher.cross_entropy(student) if temperature else -student.log_prob(teacher.argmax())
        (losses.sum() / student.mask.sum()).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return Tagger(model, tokenizer).evaluate(validation)[0].f1


parser = ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("teacher")
parser.add_argument("--scores", type=Path, required=True)
parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
arguments = parser.parse_args()

if not arguments.scores.exists():
    torch.save(teachers_scores(arguments.teacher, news(arguments.data)[:TEXTS]), arguments.scores)
names, words, scores = torch.load(arguments.scores)
validation = read_corpus(find(arguments.data, "conll2003/eng.testa"))
vectors = find(arguments.data, "vectors/glove.6B.50d.txt")
for seed in arguments.seeds:
    for lesson, temperature in LESSONS.items():
        row = {"lesson": lesson, "seed": seed, "words": sum(map(len, words))}
        print(json.dumps(row | {"f1": round(student_f1(temperature, seed), 5)}), flush=True)
