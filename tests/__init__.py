import os

os.environ["HF_HUB_OFFLINE"] = "1"  # before any import reads it: no test may reach the real Hub
