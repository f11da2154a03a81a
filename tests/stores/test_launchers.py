"""Which store a launcher's variables lead to. tests/launchers runs the launchers themselves."""

import os
import subprocess

import harness


def slurm(rank, nodes="127.0.0.1", step="0", **more):
    names = {"PROCID": str(rank), "NODEID": str(rank), "LOCALID": "0", "JOB_ID": "7", "STEP_ID": step}
    names |= {"STEP_NUM_TASKS": "2", "STEP_NUM_NODES": "2", "STEP_NODELIST": nodes, **more}
    return {f"SLURM_{name}": value for name, value in names.items()}


class LaunchersStores(harness.StoreTest):
    def test_a_job_on_one_host_needs_none(self):
        self.assertEqual(self.shell(**slurm(0, STEP_NUM_NODES="1")).ask("open"), "none")

    def test_the_first_of_slurms_nodes_serves(self):
        cases = {
            "n[01-04,07]": "n01",
            "a,b[1-2]": "a",
            "rack[2-3]n[007,9]x,gpu1": "rack2n007x",
            "n-1.lab": "n-1.lab",
        }
        for nodes, first in cases.items():
            shell = self.shell(prefix=harness.offline(), **slurm(0, nodes, STEP_RESV_PORTS="12001-12003"))
            self.assertEqual(shell.ask("open"), f"tcp://{first}:12001")
        for nodes in ("", "n[", "n[1", "n[]", ",a"):
            self.assertRegex(
                self.shell(prefix=harness.offline(), **slurm(0, nodes)).ask("open"),
                "ARGUMENT.*SLURM_STEP_NODELIST",
            )

    def test_slurms_steps_get_ports_of_their_own(self):
        names = [self.shell(prefix=harness.offline(), **slurm(1, step=step)).ask("open") for step in "0012"]
        self.assertEqual((names[0], len(set(names))), (names[1], 3))

    def test_a_step_never_writes_to_another_steps_server(self):
        server = self.opened(
            prefix=[*harness.offline(), "sh", "-c", 'ip link set lo up && exec "$0"'],
            **slurm(0, STEP_RESV_PORTS="12001"),
        )
        beside = harness.beside(server)
        other = self.opened(
            prefix=beside, HOCKET_TIMEOUT="200ms", **slurm(1, step="1", STEP_RESV_PORTS="12001")
        )
        self.assertRegex(other.ask("set key value"), "TIMEOUT.*another start-up")
        self.assertEqual(
            self.opened(prefix=beside, **slurm(1, STEP_RESV_PORTS="12001")).ask("get key"), "absent"
        )

    def test_a_length_from_torchruns_port_is_checked(self):
        port = self.impostor(b"HTTP/1.1 400 Bad Request\r\n")
        torchrun = {
            "TORCHELASTIC_RUN_ID": "a",
            "TORCHELASTIC_USE_AGENT_STORE": "True",
            "RANK": "0",
            "WORLD_SIZE": "2",
        }
        shell = self.opened(LOCAL_WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), **torchrun)
        self.assertRegex(shell.ask("get key"), "SYSTEM.*TCPStore")

    def test_pmix_needs_its_launcher_and_its_library(self):
        self.assertRegex(self.shell("pmix://").ask("open"), "ARGUMENT.*PMIX_NAMESPACE")
        (self.folder / "libpmix.so.2").touch()
        shell = self.shell("pmix://", PMIX_NAMESPACE="job", LD_LIBRARY_PATH=str(self.folder))
        self.assertRegex(shell.ask("open"), "UNSUPPORTED.*libpmix.so.2")

    def gather_twice(self, *launcher):
        commands = ["open", "gather 512", "close", "open", "gather 3"]
        environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # PMIx leaks
        command = [*launcher, harness.SHELL, *commands]
        return subprocess.check_output(
            command, stdin=subprocess.DEVNULL, env=environment, text=True, timeout=60
        )

    def test_pmix_gathers_the_longest_records(self):
        launcher = [
            "mpirun.openmpi",
            "--allow-run-as-root",
            "--oversubscribe",
            "-n",
            "3",
            "-x",
            "HOCKET_STORE=pmix://",
        ]
        self.assertEqual(self.gather_twice(*launcher).count("3 records"), 6)

    def test_pmi_gathers_the_longest_records(self):
        output = self.gather_twice("mpiexec.mpich", "-n", "3", "env", "MPI_LOCALNRANKS=1")
        self.assertEqual(output.count("3 records"), 6)

    def test_a_launchers_allgather_takes_no_other_numbering(self):
        hydra = {"MPI_LOCALNRANKS": "1", "PMI_RANK": "0", "PMI_SIZE": "2"}
        self.assertRegex(
            self.shell(rank=1, HOCKET_SIZE="2", **hydra).ask("open"), "ARGUMENT.*rank 0 of 2.*HOCKET_STORE"
        )
