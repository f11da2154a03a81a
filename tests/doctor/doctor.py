"""Runs `hocket doctor`, and reads its report."""

import json
import os
import select
import socket

from harness import CommandTest

SANITIZED = bool(os.environ.get("TEST_SANITIZE"))
# It spares each run the real machine's devices, and gives the default ranks a core each on any host.
PLAIN_MACHINE = {"HWLOC_SYNTHETIC": "package:1 core:4 pu:1", "HWLOC_PLUGINS_PATH": ""}


def with_fault(name):
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": os.environ["TEST_FAULTS"], "TEST_FAULT": name, "ASAN_OPTIONS": sanitizer}


def refuse_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


class Report(dict):
    def fact(self, topic, name):
        return self["facts"][topic][name]

    def value(self, topic, name):
        return self.fact(topic, name)["value"]

    def advice(self, wanted):
        return [each for each in self["advice"] if each["id"] == wanted]

    def errors(self):
        return [each["id"] for each in self["advice"] if each["level"] == "error"]


class DoctorTest(CommandTest):
    def text(self, *arguments, env=None, machine=PLAIN_MACHINE, self_test=False, **options):
        flags = [] if self_test else ["--no-self-test"]
        result = self.hocket("doctor", *flags, *arguments, env={**machine, **(env or {})}, **options)
        self.stderr = result.stderr
        return result.stdout

    def report(self, *arguments, code=0, **options):
        text = self.text("--json", *arguments, code=code, **options)
        report = Report(json.loads(text, object_pairs_hook=refuse_repeats))
        self.assertEqual((report["ok"], not report.errors()), (code == 0, code == 0))
        return report

    def assert_advice(self, report, wanted, level, problem, remedy):
        found = report.advice(wanted)
        self.assertTrue(found, report["advice"])
        for each in found:
            self.assertEqual(each["level"], level)
            self.assertRegex(each["problem"], problem)
            self.assertRegex(each["remedy"], remedy)

    def untouched_address(self):
        """A listener of the test's own, which fails the test if anything connects."""
        listener = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(listener.close)
        self.addCleanup(lambda: self.assertEqual(select.select([listener], [], [], 0)[0], [], "contacted"))
        return f"127.0.0.1:{listener.getsockname()[1]}"
