"""Start-up under real MPI launchers, with no hocket setting."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).parent
EXAMPLE = os.environ["TEST_EXAMPLE"]
LIBRARY = Path(os.environ["TEST_LIBRARY"])
OPEN_MPI_FLAGS = ["--allow-run-as-root", "--oversubscribe"]


def installs():
    """A launcher, a compiler and its flags: Debian's two MPIs, and those under TEST_PEERS if it is set."""
    yield ["mpirun.openmpi", *OPEN_MPI_FLAGS], ["mpicc.openmpi"]
    yield ["mpiexec.mpich"], ["mpicc.mpich"]
    if os.environ.get("TEST_PEERS"):
        for name, flags in (("openmpi", OPEN_MPI_FLAGS), ("mpich", [])):
            prefix = Path(os.environ["TEST_PEERS"]) / name
            compiler = ["cc", f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
            yield [f"{prefix}/bin/mpiexec", *flags], compiler


def start(launcher, ranks, program):
    command = [*launcher, "-n", str(ranks), str(program)]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


class MpiLaunchers(unittest.TestCase):
    def lines_of(self, job):
        try:
            output, _ = job.communicate(timeout=120)
        finally:
            job.terminate()
        self.assertEqual(job.returncode, 0)
        return sorted(line for line in output.splitlines() if line.startswith("rank"))

    def test_two_jobs_at_once_stay_apart(self):
        for launcher, _ in installs():
            with self.subTest(launcher=launcher[0]):
                jobs = {size: start(launcher, size, EXAMPLE) for size in (3, 5)}
                for size, job in jobs.items():
                    words = f"{size} ranks, whose numbers add up to {sum(range(size))}"
                    self.assertEqual(self.lines_of(job), [f"rank {rank}: {words}" for rank in range(size)])

    def test_beside_mpi_in_one_process(self):
        for launcher, compiler in installs():
            with self.subTest(launcher=launcher[0]), tempfile.TemporaryDirectory() as folder:
                program = Path(folder) / "with_mpi"
                flags = [f"-I{HERE.parent.parent}/include", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"]
                mpi = ["-lmpi"] if compiler[0] == "cc" else []
                subprocess.run([*compiler, HERE / "with_mpi.c", "-o", program, *flags, *mpi], check=True)
                expected = [f"ranks {rank} {rank} {rank}, sums 3 3 3" for rank in range(3)]
                self.assertEqual(self.lines_of(start(launcher, 3, program)), expected)
