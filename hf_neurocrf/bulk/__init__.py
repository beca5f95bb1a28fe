"""Tagging many records: files in and out, worker processes, and Arrow batches. No torch.

The main process cuts the input into chunks and writes what comes back. Parsing, tagging and serialising a chunk are
one call, which a worker can make.
"""
