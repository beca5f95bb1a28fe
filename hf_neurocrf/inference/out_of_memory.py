"""Running out of memory in torch."""

import torch
from accelerate.utils.memory import should_reduce_batch_size

from hf_neurocrf import errors


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or should_reduce_batch_size(error)


class TorchOutOfMemoryError(errors.OutOfMemoryError, torch.OutOfMemoryError):
    """Memory ran out. It is caught wherever Python's or torch's own error for that would be."""
