"""The stock collator, made faster: with a small encoder it takes up to a quarter of a training step."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from transformers import DataCollatorForTokenClassification


class Collator(DataCollatorForTokenClassification):
    """Gives the stock batches for the rows of `encode_sentences`, but pads arrays in place of nested lists."""

    def torch_call(self, features: list[Any]) -> Any:
        """Pad the rows, each of whose fields is one number, or has an entry for each token."""
        lengths, tokenizer = np.array([len(row["input_ids"]) for row in features]), self.tokenizer
        if not lengths.any() or tokenizer.padding_side != "right":
            return super().torch_call(features)
        is_token = np.arange(lengths.max()) < lengths[:, None]
        fillers = {
            "input_ids": tokenizer.pad_token_id,
            "token_type_ids": tokenizer.pad_token_type_id,
            "labels": self.label_pad_token_id,
            "outer_tags": self.label_pad_token_id,
            "allowed_tags": True,
        }
        batch = {}
        for name, first in features[0].items():
            if np.isscalar(first):
                batch[name] = torch.tensor([row[name] for row in features])
                continue
            rows = [row[name] for row in features]
            values = np.concatenate(rows) if isinstance(first, np.ndarray) else np.array([*chain.from_iterable(rows)])
            padded = np.full(is_token.shape + values.shape[1:], fillers.get(name, 0), values.dtype)
            padded[is_token] = values
            batch[name] = torch.from_numpy(padded)
        return batch
