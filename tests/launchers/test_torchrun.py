"""Start-up under the torchrun in TEST_PEERS, with no hocket setting."""

import os

import cluster
from harness import EXAMPLE, TRANSPORTS, LauncherTest, sums

TORCHRUN = [f"{os.environ['TEST_PEERS']}/torch/bin/torchrun", "--no-python"]
STATIC = ["--master-addr=node01", "--master-port=29500"]
ELASTIC = ["--rdzv-backend=c10d", "--rdzv-endpoint=node01:29400", "--rdzv-id=job"]


class Torchrun(LauncherTest):
    def on_two_hosts(self, options, *program, **variables):
        return [
            self.start(
                *TORCHRUN,
                "--nnodes=2",
                f"--node-rank={number}",
                "--nproc-per-node=2",
                *options,
                *program,
                host=host,
                **variables,
            )
            for number, host in enumerate(cluster.NAMES[:2])
        ]

    def test_both_transports(self):
        for transport in TRANSPORTS:
            job = self.start(
                *TORCHRUN, "--standalone", "--nproc-per-node=3", EXAMPLE, HOCKET_TRANSPORT=transport
            )
            self.assert_prints(sums(3), job)

    def test_across_hosts_twice_on_the_agents_store(self):
        self.assert_prints(sums(4) * 2, *self.on_two_hosts(STATIC, "sh", "-c", f"{EXAMPLE} && {EXAMPLE}"))

    def test_across_hosts_when_the_agent_keeps_its_store(self):
        script = f"test $TORCHELASTIC_USE_AGENT_STORE = False && {EXAMPLE}"
        jobs = self.on_two_hosts(ELASTIC, "sh", "-c", script, TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1")
        self.assert_prints(sums(4), *jobs)

    def test_a_restart_in_the_middle_of_start_up(self):
        """One host's ranks fail while the other's wait. Only their own agent counts that as a restart."""
        mark = self.folder / "failed"
        script = f"""
            if [ $RANK -ge 2 ] && [ ! -e {mark} ]; then sleep 1; touch {mark}; exit 1; fi
            {EXAMPLE} && echo rank after $TORCHELASTIC_RESTART_COUNT restarts"""
        counts = [f"rank after {count} restarts" for count in (0, 0, 1, 1)]
        self.assert_prints(
            sums(4) + counts, *self.on_two_hosts([*ELASTIC, "--max-restarts=3"], "sh", "-c", script)
        )
