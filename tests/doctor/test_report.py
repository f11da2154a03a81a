"""The facts about this host, against what Python finds by itself, and the advice that follows from them."""

import os
import platform
import re
import resource
import shutil
import socket
from pathlib import Path

from doctor import SANITIZED, DoctorTest, with_fault

ROOT = Path(__file__).parents[2]


def limit(which, soft, hard=None):
    return lambda: resource.setrlimit(which, (soft, hard or resource.getrlimit(which)[1]))


class Facts(DoctorTest):
    def test_this_host(self):
        report = self.report(machine={})
        version = self.hocket("--version").stdout.split()[1]
        self.assertEqual(report["version"], 1)
        self.assertEqual([report.value("versions", name) for name in ("command", "library")], [version] * 2)
        self.assertTrue(Path(report.value("versions", "library_file")).name.startswith("libhocket.so"))
        self.assertEqual(report.value("system", "kernel"), platform.release())
        self.assertEqual(report.value("system", "host"), socket.gethostname())
        self.assertEqual(report.value("cpu", "usable_cpus"), str(len(os.sched_getaffinity(0))))
        self.assertEqual(report.value("cpu", "instruction_sets").split()[-1], "portable")
        self.assertEqual(
            "avx2" in report.value("cpu", "instruction_sets"), "avx2" in Path("/proc/cpuinfo").read_text()
        )
        self.assertLessEqual({name for _, name in socket.if_nameindex()}, set(report["facts"]["interfaces"]))
        self.assertIn("127.0.0.1/8", report.fact("interfaces", "lo")["detail"])
        self.assertEqual(report.value("addresses", "within_host"), "127.0.0.1")
        self.assertEqual(report["topology"]["source"], "machine")
        self.assertEqual(report.advice("mixed_versions"), [])

    def test_the_text_has_every_fact_and_all_the_advice(self):
        env = {"HOCKET_TIMOUT": "5", "HOCKET_LOG": "loud"}
        report, text = self.report(env=env, code=1), self.text(env=env, code=1)
        for topic, facts in report["facts"].items():
            for name, fact in facts.items():
                steady = fact["value"] and name not in ("load", "memory_available", "dev_shm_free")
                self.assertRegex(text, rf"(?m)^  {name} +{re.escape(fact['value']) if steady else ''}", topic)
        self.assertEqual([each["level"] for each in report["advice"]][:2], ["error", "warning"])
        advice = "".join(f"  {a['level']}: {a['problem']}\n    {a['remedy']}\n" for a in report["advice"])
        self.assertTrue(text.endswith("Self-test\n  not run\n\nAdvice\n" + advice), text)

    def test_back_ends_say_why_not(self):
        backends = self.report()["facts"]["backends"]
        self.assertEqual(backends.pop("native")["value"], "available")
        self.assertEqual(set(backends), {"ucc", "mpi", "nccl", "hccl"})
        # Which of the others can run depends on this machine, but it has no NPU.
        self.assertEqual(backends["hccl"]["value"], "unavailable")
        for name, fact in backends.items():
            if fact["value"] != "available":
                self.assertRegex(fact["detail"], r"(?i)no plug-in|lib|launcher|device|driver")
                self.assertEqual(self.report(env={"HOCKET_BACKEND": name}, code=1).errors(), ["bad_setting"])

    def test_a_library_of_another_release(self):
        report = self.report(env=with_fault("other_release"))
        self.assert_advice(report, "mixed_versions", "warning", "loaded is 0.0.9", "LD_LIBRARY_PATH")

    def test_each_advice_is_in_the_manual_and_in_a_test(self):
        source = (ROOT / "cli/doctor/advice.c").read_text()
        names = set(re.findall(r'(?:(?:LEVEL_\w+|level),\s+|\] = \{)"([a-z]+_[a-z_]+)"', source))
        tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
        manual = (ROOT / "docs/doctor.md").read_text().partition("## Advice")[2].partition("\n## ")[0]
        self.assertEqual(names, set(re.findall(r"(?m)^\| `(\w+)`", manual)))
        self.assertEqual(names, set(re.findall(r'assert_advice\(\s*\w+,\s+"(\w+)"', tests)))

    if platform.machine() == "x86_64" and not SANITIZED:

        def test_a_cpu_without_avx2(self):
            report = self.report(wrapper=["qemu-x86_64", "-cpu", "Nehalem"])
            self.assertEqual(report.value("cpu", "instruction_sets"), "portable")
            self.assert_advice(report, "portable_kernels", "note", "lacks AVX2", "CPU model")


class Vendors(DoctorTest):
    def install(self, *names):
        for name in names:
            shutil.copy(os.environ["TEST_VENDOR"], self.folder / name)
        return {"LD_LIBRARY_PATH": str(self.folder)}

    def test_libraries_are_found_with_their_versions(self):
        files = {"ucc": "libucc.so.1", "nccl": "libnccl.so.2", "cuda": "libcuda.so.1", "hccl": "libhccl.so"}
        found = self.report(env=self.install(*files.values()))["facts"]["vendor_libraries"]
        self.assertEqual(
            [found[name]["value"] for name in files], [str(self.folder / f) for f in files.values()]
        )
        details = [found[name]["detail"] for name in files]
        self.assertEqual(details, ["version 1.8.0", "version 2.23.4", "driver for CUDA 12.4", None])
        self.assertRegex(found["openmpi"]["detail"], r"^Open MPI v\d")
        self.assertRegex(found["mpich"]["detail"], r"^MPICH Version: +\d")

    def test_a_library_that_is_broken_crashes_or_hangs(self):
        env = self.install("libhccl.so")
        (self.folder / "libucc.so.1").write_text("no library")
        for fault, words in (("crashes", "killed by signal 9"), ("hangs", "did not finish in time")):
            report = self.report(
                "--timeout", 0.5 if fault == "hangs" else 60, env={**env, "TEST_FAULT": fault}
            )
            self.assert_advice(report, "broken_library", "note", "cannot be loaded", "ldd")
            self.assertIsNone(report.value("vendor_libraries", "hccl"))
            self.assertIn(words, report.fact("vendor_libraries", "hccl")["detail"])
            if fault == "crashes":
                self.assertIn("file too short", report.fact("vendor_libraries", "ucc")["detail"])

    def test_stores_whose_libraries_cannot_be_loaded(self):
        stores = self.report()["facts"]["stores"]
        self.assertEqual(
            {name: fact["value"] for name, fact in stores.items()},
            dict.fromkeys(["tcp", "file", "redis", "pmix"], "available"),
        )
        for name in [
            "libpmix.so.2",
            *(f"libhiredis.so.{v}" for v in ("0.14", "1", "1.0.0", "1.1.0", "1.3.0")),
        ]:
            (self.folder / name).write_text("no library")
        env = {"LD_LIBRARY_PATH": str(self.folder)}
        report = self.report(env=env)
        for name in ("redis", "pmix"):
            self.assertEqual(report.value("stores", name), "unavailable")
            self.assertIn("file too short", report.fact("stores", name)["detail"])
        report = self.report(env={**env, "HOCKET_STORE": f"redis://{self.untouched_address()}/job"}, code=1)
        self.assert_advice(report, "bad_setting", "error", "needs libhiredis", "HOCKET_STORE")
        report = self.report(env={**env, "HOCKET_STORE": "pmix://"}, code=1)
        self.assert_advice(report, "no_pmix", "error", "libpmix.so.2 cannot be loaded", "another store")
        spread = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_LOCAL_SIZE": "2"}
        report = self.report(env={**env, **spread})
        self.assert_advice(report, "no_pmix", "warning", "through PMIx", "Install PMIx")


class Limits(DoctorTest):
    def test_descriptors(self):
        files = resource.RLIMIT_NOFILE
        self.assertEqual(self.report(prepare=limit(files, 1024)).advice("few_descriptors"), [])
        report = self.report(prepare=limit(files, 1023, 1024))
        self.assertEqual(report.value("limits", "descriptors"), "1023")
        self.assert_advice(report, "few_descriptors", "warning", "only 1023 ", "ulimit -n 1024 ")
        job = {"HOCKET_RANK": "0", "HOCKET_SIZE": "4000", "HOCKET_STORE": f"file://{self.folder}"}
        report = self.report(env=job, prepare=limit(files, 1024, 1024))
        self.assert_advice(report, "few_descriptors", "warning", "only 1024 ", "hard limit is 1024.* 4256 ")

    def test_too_few_descriptors_for_any_job(self):
        report = self.report(prepare=limit(resource.RLIMIT_NOFILE, 5, 1024), self_test=True, code=1)
        self.assert_advice(report, "few_descriptors", "warning", "only 5 ", "ulimit -n")
        self.assert_advice(report, "self_test_refused", "error", "limit on file descriptors is 5", "limits")

    if not SANITIZED:  # they need descriptors of their own

        def test_a_single_descriptor_to_spare(self):
            report = self.report(prepare=limit(resource.RLIMIT_NOFILE, 4, 1024), self_test=True, code=1)
            self.assert_advice(report, "self_test_refused", "error", r"rank \d \(host \w", "limits")

    def test_file_size(self):
        report = self.report(prepare=limit(resource.RLIMIT_FSIZE, 4096), self_test=True, code=1)
        self.assert_advice(report, "file_size_limit", "warning", "4096 bytes", "ulimit -f")
        self.assert_advice(report, "self_test_refused", "error", "ulimit -f", "limits")

    if not SANITIZED:  # they reserve terabytes

        def test_address_space(self):
            report = self.report(prepare=limit(resource.RLIMIT_AS, 2**33))
            self.assert_advice(report, "address_space_limit", "note", "8589934592 bytes", "ulimit -v")

    def test_an_affinity_of_one_cpu(self):
        cpu = max(os.sched_getaffinity(0))
        report = self.report(machine={}, prepare=lambda: os.sched_setaffinity(0, {cpu}))
        self.assertEqual([report.value("cpu", name) for name in ("affinity", "usable_cpus")], [str(cpu), "1"])
        self.assertEqual([row["cpus"] for row in report["topology"]["rows"][:2]], [str(cpu)] * 2)
        self.assert_advice(report, "few_cores", "warning", "^2 ranks are more", "fewer ranks")
