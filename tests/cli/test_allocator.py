"""A command that trains keeps freed memory in a process of its own, and leaves a host program's allocator alone."""

import os
import platform
import subprocess
import sys

import pytest

SCRIPT = """
import contextlib, ctypes, sys
from hf_neurocrf.cli import main
sys.argv = ["neurocrf", "train", "--help"]
with contextlib.suppress(SystemExit):
    main({args})
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
print("heap" if libc.malloc(2**27) < libc.sbrk(0) else "mapped")
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
@pytest.mark.parametrize(
    ("args", "environment", "place"),
    [("", {}, "heap"), ("sys.argv[1:]", {}, "mapped"), ("", {"MALLOC_MMAP_THRESHOLD_": "65536"}, "mapped")],
)
def test_a_large_block_comes_from_the_heap_only_in_our_own_process(args, environment, place):
    untuned = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT.format(args=args)], env=untuned | environment)
    assert printed.decode().split()[-1] == place
