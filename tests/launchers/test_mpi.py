"""Start-up under Debian's two MPI launchers, or those in TEST_PEERS, with no hocket setting."""

import os
import subprocess
from pathlib import Path

import cluster
from harness import EXAMPLE, TRANSPORTS, LauncherTest, sums

HERE = Path(__file__).parent
LIBRARY = Path(os.environ["TEST_LIBRARY"])
FOLDER = os.environ["TEST_PEERS"] if os.environ.get("TEST_PEER_MPI") else None
PLACES = "node01:1,node02:2,node03:1"
# MPICH keeps its defaults: over UCX's TCP, release 4.0 sometimes hangs in MPI_Finalize.
OVER_TCP = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "tcp,self"}


class UnderAnMpiLauncher:
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.with_mpi = cls.compile(cls.name)

    @classmethod
    def compile(cls, name):
        program = cls.folder / f"with_{name}"
        own = [
            HERE / "with_mpi.c",
            f"-I{HERE.parent.parent}/include",
            LIBRARY,
            f"-Wl,-rpath,{LIBRARY.parent}",
        ]
        prefix = f"{FOLDER}/{name}"
        peer = ["cc", *own, f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
        subprocess.run([*(peer if FOLDER else [f"mpicc.{name}", *own]), "-o", program], check=True)
        return program

    def launch(self, ranks, *program, spread=False, **variables):
        launcher = f"{FOLDER}/{self.name}/bin/mpiexec" if FOLDER else f"mpiexec.{self.name}"
        options = [*self.options, *(self.spreading if spread else []), "-n", ranks]
        return self.start(launcher, *options, *program, **OVER_TCP, **variables)

    def assert_beside_mpi(self, when, *prefix, spread):
        expected = [f"ranks {rank} {rank} {rank}, sums 6 6 6" for rank in range(4)]
        self.assert_prints(expected, self.launch(4, *prefix, self.with_mpi, when, spread=spread))

    def test_both_transports(self):
        for transport in TRANSPORTS:
            self.assert_prints(sums(3), self.launch(3, EXAMPLE, HOCKET_TRANSPORT=transport))

    def test_two_jobs_at_once_stay_apart(self):
        jobs = {size: self.launch(size, EXAMPLE) for size in (3, 5)}
        for size, job in jobs.items():
            self.assert_prints(sums(size), job)

    def test_across_hosts(self):
        job = self.launch(4, "sh", "-c", f"echo rank on $(hostname) && exec {EXAMPLE}", spread=True)
        self.assert_prints(sums(4) + [f"rank on node0{number}" for number in (1, 2, 2, 3)], job)

    def test_a_rank_that_never_starts_across_hosts(self):
        script = f"[ ${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}} = 2 ] && exec sleep 8; exec {EXAMPLE}"
        job = self.launch(4, "env", "HOCKET_TIMEOUT=2", "sh", "-c", script, spread=True)
        self.assert_fails(f"(?s)warning: hocket_init has waited.*; {self.missing} never started", job)

    def test_beside_mpi_on_one_host(self):
        self.assert_beside_mpi("before", spread=False)

    def test_after_mpi_across_hosts(self):
        self.assert_beside_mpi("after", spread=True)

    def test_a_program_of_the_other_mpi_is_told(self):
        program = self.compile(self.other)
        self.assert_fails("warning: this program has loaded another MPI", self.launch(2, program, "before"))
        job = self.launch(2, program, "after")
        by_hocket = "started 2 ranks, but this program's MPI_COMM_WORLD has 1"
        self.assert_fails(f"{by_hocket}|Fatal error in internal_Init", job)  # MPICH 5 notices by itself


class OpenMpi(UnderAnMpiLauncher, LauncherTest):
    name, other = "openmpi", "mpich"
    missing = "rank 2"
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    spreading = ["--host", PLACES, "--mca", "plm_rsh_agent", cluster.SSH]

    def test_before_mpi_across_hosts(self):
        store = ["env", "HOCKET_STORE=tcp://node01:4000"] if FOLDER else []  # as Open MPI 5 needs
        self.assert_beside_mpi("before", *store, spread=True)

    def test_pmix_on_purpose(self):
        self.assert_prints(sums(3), self.launch(3, EXAMPLE, HOCKET_STORE="pmix://"))
        self.assert_beside_mpi("after", "env", "HOCKET_STORE=pmix://", spread=False)


class Mpich(UnderAnMpiLauncher, LauncherTest):
    name, other = "mpich", "openmpi"
    missing = "some rank"
    options = []
    spreading = ["-hosts", PLACES, "-launcher", "ssh", "-launcher-exec", cluster.SSH]

    def test_before_mpi_across_hosts_needs_a_store(self):
        self.assert_fails("set HOCKET_STORE", self.launch(4, self.with_mpi, "before", spread=True))
        self.assert_beside_mpi("before", "env", "HOCKET_STORE=tcp://node01:4000", spread=True)

    def test_a_launch_without_ranks_is_not_taken_for_jobs_of_one(self):
        self.assert_fails("-pmi-port", self.launch(2, "-pmi-port", EXAMPLE))
