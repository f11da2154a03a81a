"""Settings, their sources, and the job that they describe."""

import re
from pathlib import Path

from doctor import DoctorTest
from harness import COMMAND

TABLE = (Path(__file__).parents[2] / "src/base/settings.c").read_text()
TORCHRUN = {"TORCHELASTIC_RUN_ID": "x", "RANK": "3", "WORLD_SIZE": "8", "LOCAL_WORLD_SIZE": "4"}
BAD = {
    "HOCKET_TIMEOUT": "soon",
    "HOCKET_LOG": "loud",
    "HOCKET_RANKS_PER_ROOT": "0",
    "HOCKET_SIZE": "-1",
    "HOCKET_TRANSPORT": "pigeon",
    "HOCKET_ALGORITHM": "allreduce:bruck",
    "HOCKET_INTERFACE": "nosuch0",
    "HOCKET_STORE": "tcp://127.0.0.1",
    "HOCKET_HOST_ID": "h" * 5000,
}


def pairs(report, topic, *names):
    return [(report.value(topic, name), report.fact(topic, name)["source"]) for name in names]


class Settings(DoctorTest):
    def test_each_has_a_value_and_a_source(self):
        report = self.report(env={"HOCKET_TIMEOUT": " 500ms ", "HOCKET_LOG": " "})
        self.assertEqual(list(report["facts"]["settings"]), re.findall(r'\{"(HOCKET_\w+)"', TABLE))
        self.assertEqual(
            pairs(report, "settings", "HOCKET_TIMEOUT", "HOCKET_LOG", "HOCKET_RANKS_PER_ROOT", "HOCKET_RANK"),
            [("500ms", "environment"), ("warn", "default"), ("128", "default"), (None, "default")],
        )
        self.assertEqual(pairs(self.report(), "settings", "HOCKET_TIMEOUT"), [("600", "default")])

    def test_every_bad_value_shows_at_once_and_the_self_test_still_passes(self):
        report = self.report(env=BAD, self_test=True, code=1)
        problems = {name: f["problem"] for name, f in report["facts"]["settings"].items() if f["problem"]}
        self.assertEqual(set(problems), set(BAD))
        self.assertEqual([each["problem"] for each in report.advice("bad_setting")], list(problems.values()))
        self.assert_advice(report, "bad_setting", "error", "HOCKET_.* accepts", r"unset HOCKET_\w+")
        self.assertEqual([test["ok"] for test in report["self_tests"]], [True, True])
        for name, value in BAD.items():
            refusal = self.hocket("bench", env={"HOCKET_RANK": "0", "HOCKET_SIZE": "1", name: value}, code=2)
            self.assertIn(problems[name], refusal.stderr)

    def test_good_values_that_clash(self):
        for env, words in (
            ({"HOCKET_TRANSPORT": "tcp", "HOCKET_CUSTOM_ALLREDUCE": "on"}, "needs all ranks to share memory"),
            ({"HOCKET_TRANSPORT": "tcp", "HOCKET_ALGORITHM": "one_shot"}, "reached over TCP"),
            ({"HOCKET_ALGORITHM": "ring", "HOCKET_CUSTOM_ALLREDUCE": "on"}, "is not the direct-memory"),
        ):
            report = self.report(env=env, code=1)
            self.assert_advice(report, "bad_setting", "error", words, "Correct")

    def test_misspelt_names(self):
        report = self.report(env={"HOCKET_TIMOUT": "5", "hocket_log": "info"}, self_test=True)
        self.assert_advice(report, "unknown_setting", "warning", "is not a setting", "Correct its name")
        nearest = {name: f["detail"].split()[-1] for name, f in report["facts"]["unknown_settings"].items()}
        self.assertEqual(nearest, {"HOCKET_TIMOUT": "HOCKET_TIMEOUT", "hocket_log": "HOCKET_LOG"})
        self.assertEqual(self.stderr, "")

    def test_places_to_write(self):
        (self.folder / "file").touch()
        report = self.report(env={"HOCKET_RECORDS": "to/be/made", "HOCKET_TRACE": "new.json"})
        self.assertEqual(report.value("job", "records"), f"{self.folder.resolve()}/to/be/made")
        self.assertEqual([report.value("files", name) for name in ("records", "trace")], ["writable"] * 2)
        self.assertNotIn("files", self.report(env={"HOCKET_RECORDS": "off"})["facts"])
        for records, trace, words in (
            ("file", "no/new.json", "No such file"),
            ("file/in", ".", "regular file"),
        ):
            report = self.report(env={"HOCKET_RECORDS": records, "HOCKET_TRACE": trace}, code=1)
            self.assert_advice(
                report, "no_records", "warning", f"{records}: Not a directory", "HOCKET_RECORDS"
            )
            self.assert_advice(report, "no_trace", "error", words, "hocket_init fails")
        self.assertEqual([path.name for path in self.folder.iterdir()], ["file"])

    def test_no_timeout(self):
        report = self.report(env={"HOCKET_TIMEOUT": "Never"})
        self.assert_advice(report, "no_timeout", "note", "never", "Give a time")

    def test_a_store_on_the_network_without_a_secret(self):
        address = self.untouched_address()
        for store in (f"tcp://{address}", f"REDIS://{address}/job"):
            report = self.report(env={"HOCKET_STORE": store})
            self.assert_advice(report, "no_secret", "warning", "can join", "Set HOCKET_SECRET")
        self.assertEqual(
            self.report(env={"HOCKET_STORE": store, "HOCKET_SECRET": "s"}).advice("no_secret"), []
        )

    def test_odd_bytes_stay_text(self):
        odd = 'a\x1b[2J\nAdvice\r"\\\x7f\u009b\u202e\u00e9' + "\udcff%n%s"
        env = {"HOCKET_HOST_ID": odd, "HOCKET_LOG": odd, f"HOCKET_{odd}1": "", f"HOCKET_{odd}2": ""}
        env.update(TORCHRUN, WORLD_SIZE=odd)
        text = self.text(env=env, code=1)
        self.assertRegex(text, r"\A[ -~\n]*\Z")
        self.assertEqual(text.count("\nAdvice"), 1)
        self.assertIn(r'a\x1b[2J\x0aAdvice\x0d"\\x7f\xc2\x9b\xe2\x80\xae\xc3\xa9\xff%n%s', text)
        report = self.report(env=env, code=1)
        self.assertEqual(report.value("settings", "HOCKET_HOST_ID"), odd.replace("\udcff", "\ufffd"))
        self.assertEqual(list(report["facts"]["unknown_settings"]), ["HOCKET_a..."])


class Job(DoctorTest):
    def test_alone(self):
        job = pairs(self.report(), "job", "launcher", "rank", "size", "meets")
        self.assertEqual(job, [(None, None), ("0", "default"), ("1", "default"), (None, None)])

    def test_under_a_launcher(self):
        report = self.report(env=TORCHRUN)
        self.assertEqual(
            pairs(report, "job", "launcher", "rank", "size", "meets"),
            [("torchrun", None), ("3", "launcher"), ("8", "launcher"), ("launcher", None)],
        )
        self.assertEqual(report.advice("launcher_overridden"), [])

    def test_one_core_is_enough_for_a_launchers_rank(self):
        options = {"env": TORCHRUN, "machine": {"HWLOC_SYNTHETIC": "core:1 pu:1"}}
        self.assertEqual(self.report(**options).advice("few_cores"), [])
        self.assertTrue(self.report("-n", 2, **options).advice("few_cores"))

    def test_under_hocket_run(self):
        report = self.report(wrapper=[COMMAND, "run", "-n", "1"], self_test=True)
        self.assertEqual(pairs(report, "job", "size"), [("1", "environment")])
        self.assertEqual(pairs(report, "settings", "HOCKET_SECRET"), [("***", "environment")])

    def test_settings_that_override_a_launcher(self):
        report = self.report(env={**TORCHRUN, "HOCKET_RANK": "0", "HOCKET_SIZE": "2", "HOCKET_SECRET": "s"})
        job = pairs(report, "job", "rank", "size", "meets")
        self.assertEqual(job, [("0", "environment"), ("2", "environment"), ("host", None)])
        self.assert_advice(report, "launcher_overridden", "note", "torchrun", "unset them")

    def test_a_store_that_hands_out_ranks(self):
        report = self.report(env={"HOCKET_SIZE": "4", "HOCKET_STORE": f"file://{self.folder}"})
        self.assertEqual(pairs(report, "job", "rank", "meets"), [(None, "store"), ("store", None)])

    def test_identities_that_hocket_init_refuses(self):
        for env, words in (
            ({"HOCKET_RANK": "1"}, "neither HOCKET_SIZE"),
            ({"HOCKET_RANK": "2", "HOCKET_SIZE": "2"}, "the ranks are 0 to 1"),
            ({**TORCHRUN, "RANK": "8"}, 'under torchrun, RANK is "8"'),
        ):
            report = self.report(env=env, code=1)
            self.assert_advice(report, "bad_job", "error", words, "unset them")
        for env, words in (
            ({"HOCKET_SIZE": "2"}, "hand out"),
            ({"HOCKET_SIZE": "2", "HOCKET_RANK": "0"}, "nowhere"),
        ):
            report = self.report(env=env, code=1)
            self.assert_advice(report, "nowhere_to_meet", "error", words, "HOCKET_STORE")
