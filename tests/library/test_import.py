"""Importing the package changes nothing else in the process."""

import platform
import subprocess
import sys

import pytest

SETTINGS = """
import os, random, signal, sys, threading, warnings
import numpy as np, numpy.random, numpy.typing

def settings():
    return repr((
        np.geterr(), np.get_printoptions(), np.random.get_state(), random.getstate(),
        warnings.filters, dict(os.environ), sys.path, sys.getrecursionlimit(),
        threading.active_count(), signal.getsignal(signal.SIGINT),
    ))

before = settings()
import qrf_ref
assert settings() == before
"""

# glibc maps a large block apart from the heap, unless it has seen a larger one freed.
ALLOCATOR = """
import numpy as np
import qrf_ref

block = np.empty(8 * 2**20, np.uint8)
for line in open("/proc/self/maps"):
    start, end = (int(address, 16) for address in line.split()[0].split("-"))
    assert not ("[heap]" in line and start <= block.ctypes.data < end)
"""


def test_import_leaves_global_settings_alone():
    subprocess.run([sys.executable, "-c", SETTINGS], check=True)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it looks at glibc's heap")
def test_import_leaves_the_allocator_alone():
    subprocess.run([sys.executable, "-c", ALLOCATOR], check=True)
