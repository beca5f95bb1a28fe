"""The order of an epoch's rows, where the stock samplers' will not do."""

from itertools import groupby
from typing import Any

import torch
import transformers


class BatchOrder(transformers.TrainerCallback):
    """Draws each epoch's order from the seed and the epoch alone, so that a run that resumes within it gets the same.

    The stock sampler of batches of like length draws from torch's global generator, whose state at a checkpoint is not
    that of the epoch's start. Rows with `document_ids` are shuffled run by run, which no stock sampler does. The
    rows, which are `RecasedRows`, are told the epoch too.
    """

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        seed = args.seed if args.data_seed is None else args.data_seed
        generator = torch.Generator().manual_seed(seed + 1_000_003 * int(state.epoch or 0))
        rows, batches = kwargs["train_dataloader"].dataset, kwargs["train_dataloader"].batch_sampler
        rows.start_epoch(int(state.epoch or 0))
        batches = getattr(batches, "batch_sampler", batches)  # Accelerate may have wrapped it
        if args.train_sampling_strategy == "group_by_length":
            batches.sampler.generator = generator
        elif "document_ids" in rows[0]:
            runs = [list(run) for _, run in groupby(range(len(rows)), lambda index: rows[index]["document_ids"])]
            batches.sampler = [row for run in torch.randperm(len(runs), generator=generator) for row in runs[run]]
