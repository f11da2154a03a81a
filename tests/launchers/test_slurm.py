"""Start-up under srun, with no hocket setting, in a cluster of three nodes. Needs root."""

import os
import subprocess
import time

import cluster
from harness import EXAMPLE, TRANSPORTS, LauncherTest, sums

CONFIGURATION = """
ClusterName=test
SlurmctldHost=node01
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
TmpFS={folder}/%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MpiParams=ports=12000-12099
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_min_interval=0
SlurmdParameters=config_overrides
NodeName=node[01-03] CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm(LauncherTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        folder = cls.folder
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        (folder / "munge.key").write_bytes(os.urandom(32))
        (folder / "munge.key").chmod(0o600)
        cls.settings = {"SLURM_CONF": str(folder / "slurm.conf")}
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        cls.daemon("node01", "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        cls.wait_for((folder / "munge.socket").exists)
        cls.daemon("node01", "slurmctld", "-D")
        cls.wait_for(cls.node_states)
        for host in cluster.NAMES:
            cls.daemon(host, "slurmd", "-D")
        cls.wait_for(lambda: cls.node_states() == ["idle"] * 3)

    @classmethod
    def daemon(cls, host, *command):
        with open(cls.folder / "log", "a") as log:
            process = subprocess.Popen(
                [*cluster.on(host), *command], env=os.environ | cls.settings, stdout=log, stderr=log
            )
        cls.addClassCleanup(process.wait)
        cls.addClassCleanup(process.kill)

    @classmethod
    def node_states(cls):
        command = [*cluster.on("node01"), "sinfo", "--noheader", "--Node", "--format=%t"]
        return subprocess.run(
            command, env=os.environ | cls.settings, capture_output=True, text=True
        ).stdout.split()

    @classmethod
    def wait_for(cls, condition):
        deadline = time.monotonic() + 40
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError((cls.folder / "log").read_text())
            time.sleep(0.1)

    def srun(self, *words, **variables):
        return self.start("srun", *words, **self.settings, **variables)

    def test_both_transports(self):
        for transport in TRANSPORTS:
            self.assert_prints(sums(3), self.srun("-N1", "-n3", EXAMPLE, HOCKET_TRANSPORT=transport))

    def test_two_jobs_at_once_across_nodes(self):
        jobs = {size: self.srun("-N3", f"-n{size}", EXAMPLE) for size in (4, 5)}
        for size, job in jobs.items():
            self.assert_prints(sums(size), job)

    def test_task_0_away_from_the_first_node(self):
        (self.folder / "places").write_text("node03\nnode02\nnode02\n")
        job = self.srun(
            "-n3", "--distribution=arbitrary", EXAMPLE, SLURM_HOSTFILE=str(self.folder / "places")
        )
        self.assert_prints(sums(3), job)

    def test_the_store_follows_what_srun_offers(self):
        for option, store in (
            ("--resv-ports=0", r"tcp://node01:2\d{4}"),
            ("--resv-ports=2", r"tcp://node01:120\d\d"),
            ("--mpi=pmix", "PMIx"),
        ):
            job = self.srun("-N3", "-n4", option, os.environ["TEST_SHELL"], "open")
            self.assertRegex(self.assert_prints([], job), store)
            self.assert_prints(sums(4), self.srun("-N3", "-n4", option, EXAMPLE))
