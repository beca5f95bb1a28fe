"""Compiling the kernels on other cores, while a first training imports torch and reads its data."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from subprocess import DEVNULL

from hf_neurocrf.cores import usual_threads


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Have other processes fill the kernels' cache, if it is empty. They end with the context.

    They change no result: when this process comes to a kernel, it waits for theirs or compiles the same code itself.
    """
    from hf_neurocrf.kernels.support.jit import is_missing_from_cache
    from hf_neurocrf.runtime.__main__ import SHARES

    missing = [name for name, (kernel, _) in SHARES.items() if is_missing_from_cache(kernel)]
    helpers = min(len(missing), usual_threads() - 1) if missing else 0
    with ExitStack() as running:
        for helper in range(helpers):
            command = [sys.executable, "-P", "-m", "hf_neurocrf.runtime", *missing[helper::helpers]]
            process = subprocess.Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
            running.enter_context(process)
            running.callback(process.kill)
        yield
