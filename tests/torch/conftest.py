"""Ranks are forked from this process, which has imported PyTorch once and never joins a group itself."""

import os

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
os.environ["OMP_NUM_THREADS"] = "1"  # OpenMP's threads would not survive a fork

import hocket.torch  # noqa: F401  (test_entry.py shows that programs need no import)
import pytest
from torch_job import Job


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)
