"""Whole programs, which never import hocket."""

import os
import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "ddp.py"


def test_the_ddp_example(tmp_path):
    assert not re.search(r"^(import|from) hocket", EXAMPLE.read_text(), re.MULTILINE)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*torchrun, "--nproc-per-node=2", EXAMPLE],
        cwd=tmp_path,
        env=os.environ | {"HOCKET_LOG": "info"},
        capture_output=True,
        text=True,
        timeout=170,
    )
    assert result.returncode == 0, result.stderr
    assert "over shm" in result.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", result.stdout)]
    assert len(losses) == 5 and losses[-1] < losses[0] / 10


def test_a_program_may_exit_with_calls_in_flight(tmp_path):
    program = """
import torch, torch.distributed as dist
dist.init_process_group("hocket", store=dist.HashStore(), rank=0, world_size=1)
group = dist.new_group(backend="hocket")
future = dist.irecv(torch.ones(2, 2).t(), group=group).get_future().then(print)
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, timeout=170)
    assert result.returncode == 0, result.stderr
