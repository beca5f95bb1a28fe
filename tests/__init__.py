import os

import torch

# Before any import reads them.
os.environ["HF_HUB_OFFLINE"] = "1"  # no test may reach the real Hub
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
