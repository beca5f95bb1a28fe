"""The paper's encoder: one hidden layer over a sliding window of embeddings."""
