"""A CRF head inside a plain torch model: a small BiLSTM, trained by an ordinary loop on the demo corpus.

python examples/plain_torch.py
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from hf_neurocrf import ChainCRF, Constraints, LowRankCRFHead, read_corpus

LABELS = ["O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC"]


class BiLSTMTagger(nn.Module):
    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, 32)
        self.lstm = nn.LSTM(32, 32, batch_first=True, bidirectional=True)
        self.head = LowRankCRFHead(64, len(LABELS), Constraints.from_labels(LABELS))  # or FullRankCRFHead

    def forward(self, words: Tensor) -> ChainCRF:
        mask = words != 0
        packed = pack_padded_sequence(self.embedding(words), mask.sum(1), batch_first=True, enforce_sorted=False)
        hidden, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return self.head(hidden, mask)


torch.manual_seed(0)
sentences = read_corpus(Path(__file__).parent / "data" / "train.conll")
ids = {word: index for index, word in enumerate(sorted({word for s in sentences for word in s.words}), 1)}
words = pad_sequence([torch.tensor([ids[word] for word in s.words]) for s in sentences], batch_first=True)
tags = pad_sequence([torch.tensor([LABELS.index(tag) for tag in s.tags]) for s in sentences], batch_first=True)

model = BiLSTMTagger(len(ids) + 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for _ in range(40):
    loss = -model(words).log_prob(tags).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

chain = model(words[:1, : len(sentences[0].words)])
for word, label, marginals in zip(sentences[0].words, chain.argmax()[0], chain.marginals()[0], strict=True):
    print(f"{word:12} {LABELS[label]:6} {marginals[label]:.3f}")
