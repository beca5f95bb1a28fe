"""How many threads to use."""

import os


def usual_threads(processes: int = 1) -> int:
    """Return one process's share of the cores, or fewer threads if `OMP_NUM_THREADS` asks for that."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")) == "1":
        return 1
    from joblib import cpu_count  # which knows a container's quota, and is slow to import

    threads = cpu_count() // processes
    return max(1, min(threads, int(asked)) if asked.isdecimal() else threads)
