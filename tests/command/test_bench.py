"""`hocket bench`: its figures, its check, and its failures."""

import json
import os

from harness import COMMAND, CommandTest

QUICK = ["-n", 1, "-w", 0]
MODES = ("out_of_place", "in_place")
TYPES = 17

# For three ranks: the pieces that a size is divided into, and busbw over algbw.
SHAPES = {
    "allreduce": (1, 4 / 3),
    **dict.fromkeys(["reduce", "scan", "exscan", "broadcast", "sendrecv"], (1, 1)),
    **{
        name + form: (3, 2 / 3)
        for name in ("reduce_scatter", "scatter", "gather", "allgather", "alltoall")
        for form in ("", "v")
    },
}


def faulty(fault):
    # ASan would refuse to start behind a preloaded library.
    asan = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": os.environ["TEST_FAULTY_CALLS"], "TEST_FAULT": fault, "ASAN_OPTIONS": asan}


def only(size):
    return ["-b", size, "-e", size]


def table_rows(text):
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


class BenchTest(CommandTest):
    def bench(self, *arguments, **options):
        result = self.hocket("bench", *QUICK, "--json", *arguments, **options)
        document = json.loads(result.stdout, parse_constant=self.fail)
        self.assertEqual(document["ok"], result.returncode == 0)
        if document["ok"]:
            self.assertEqual(result.stderr, "")
        return document

    def column(self, name, *arguments):
        return [row[name] for row in self.bench(*arguments)["results"]]


class Figures(BenchTest):
    def test_table(self):
        text = self.hocket("bench", "-b", 8, "-e", "1K", "-f", 8, "-g", 1).stdout
        figures = ["time", "algbw", "busbw", "#wrong"]
        lines = [line.split() for line in text.splitlines()]
        self.assertIn(["#", "size", "count", "type", "redop", "root", *figures, *figures], lines)
        rows = table_rows(text)
        self.assertEqual(
            [row[:5] for row in rows], [[f"{n}", f"{n // 4}", "f32", "sum", "-1"] for n in (8, 64, 512)]
        )
        self.assertEqual({(row[8], row[12], len(row)) for row in rows}, {("0", "0", 13)})
        description = self.bench(*only(8))["description"]
        self.assertTrue(description)
        self.assertIn(f"# {description[0]}\n", text)

    def test_size_count_and_bandwidths_of_every_collective(self):
        for name, (pieces, factor) in SHAPES.items():
            with self.subTest(name):
                document = self.bench(name, "--ranks", 3, *only(100_000), "-r", "all")
                self.assertEqual((document["collective"], document["wrong"]), (name, 0))
                rooted = name.rstrip("v") in ("reduce", "broadcast", "scatter", "gather")
                self.assertEqual(
                    [row["root"] for row in document["results"]], [0, 1, 2] if rooted else [None]
                )
                row = document["results"][0]
                self.assertEqual(
                    (row["count"], row["size"]), (25_000 // pieces, 25_000 // pieces * pieces * 4)
                )
                self.assertEqual(row["in_place"] is None, name == "sendrecv")
                for taken in filter(None, map(row.get, MODES)):
                    self.assertAlmostEqual(taken["algbw"] * taken["time_us"] * 1000 / row["size"], 1, 3)
                    self.assertAlmostEqual(taken["busbw"] / taken["algbw"], factor, 3)

    def test_barrier_has_one_row(self):
        [row] = table_rows(self.hocket("bench", "barrier", "-d", "all").stdout)
        self.assertEqual(row[:5] + row[8:], ["0", "0", "none", "none", "-1"] + 5 * ["N/A"])

    def test_sizes(self):
        self.assertEqual(self.column("size", "-e", 40), [8, 16, 32])
        self.assertEqual(self.column("size", "-b", 0, "-e", 16), [0, 4, 8, 16])
        self.assertEqual(self.column("size", "-b", "1k", "-e", "2KiB", "-i", "0.5K"), [1024, 1536, 2048])
        self.assertEqual(
            self.column("size", "--minbytes=1M", "--maxbytes=3M", "-f", 1), [1 << 20, 2 << 20, 3 << 20]
        )

    def test_nccl_spellings(self):
        for theirs, ours in {"half": "f16", "bfloat16": "bf16", "double": "f64", "Int32": "i32"}.items():
            self.assertEqual(self.column("type", "all_gather", "--datatype", theirs, *only(64)), [ours])

    def test_time_is_the_slowest_ranks(self):
        [row] = self.bench(*only(64), "-c", 0, env=faulty("slow"))["results"]
        self.assertGreaterEqual(row["out_of_place"]["time_us"], 50_000)

    def test_it_joins_a_launchers_job(self):
        launcher = [COMMAND, "run", "-n", "3"]
        self.assertEqual(self.bench(*only(64), wrapper=launcher)["ranks"], 3)
        result = self.hocket("bench", "--ranks", 2, wrapper=launcher, code=2)
        self.assertEqual(result.stderr.count("--ranks is 2, but the launcher (hocket) started 3"), 1)


class Check(BenchTest):
    def test_it_is_exact_for_every_type_and_reduction(self):
        cases = [("allreduce", ranks) for ranks in (1, 2, 3, 7, 33)]
        cases += [(name, 5) for name in ("scan", "exscan", "reduce_scatter", "alltoall")]
        for name, ranks in cases:
            with self.subTest(name, ranks=ranks):
                document = self.bench(name, "--ranks", ranks, "-d", "all", "-o", "all", *only(1200))
                self.assertEqual(document["wrong"], 0)
                self.assertEqual(len({row["type"] for row in document["results"]}), TYPES)

    def test_buffers_from_hocket_alloc(self):
        for name in ("allreduce", "allgather", "reduce_scatter"):
            document = self.bench(name, "--alloc", "--ranks", 3, "-b", 0, "-e", "1M", "-f", 64)
            self.assertEqual((document["buffers"], document["wrong"]), ("hocket_alloc", 0))

    def wrong_counts(self, fault, *arguments):
        every_pair = ["--ranks", 6, "-d", "all", "-o", "all"]
        rows = self.bench(*every_pair, *arguments, env=faulty(fault), code=1)["results"]
        return {
            (row["type"], row["redop"]): (row["count"], *(row[mode]["wrong"] for mode in MODES))
            for row in rows
        }

    def test_one_wrong_bit_counts_once_for_each_check(self):
        counts = self.wrong_counts("last_bit", *only(512), "-c", 2)
        self.assertEqual({each[1:] for each in counts.values()}, {(2, 2)})

    def test_an_output_that_was_not_written_is_all_wrong(self):
        counts = self.wrong_counts("output_not_written", *only(512))
        self.assertEqual([pair for pair, (count, wrong, _) in counts.items() if wrong != count], [])

    def test_a_lost_contribution_is_noticed(self):
        counts = self.wrong_counts("input_of_zeros", *only(2048))
        self.assertEqual([pair for pair, each in counts.items() if 0 in each], [])

    def test_the_table_shows_a_failed_check_at_the_end_of_a_large_buffer(self):
        result = self.hocket("bench", *QUICK, *only("1M"), env=faulty("last_bit"), code=1)
        [row] = table_rows(result.stdout)
        self.assertEqual((row[8], row[12]), ("1", "1"))
        self.assertIn(": 2 FAILED", result.stdout)
        self.assertEqual(result.stderr, "hocket bench: the check failed: #wrong adds up to 2\n")

    def test_no_check_claims_nothing(self):
        self.assertIsNone(self.bench(*only(64), "-c", 0, env=faulty("last_bit"))["wrong"])
        [row] = table_rows(self.hocket("bench", *only(64), "-c", 0).stdout)
        self.assertEqual((row[8], row[12]), ("N/A", "N/A"))


class Failures(BenchTest):
    def test_buffers_that_do_not_fit(self):
        for flags in ([], ["--alloc"]):
            self.assertIn("cannot allocate the buffers", self.bench("-e", "900T", *flags, code=1)["error"])

    def test_a_failed_call_ends_the_json_with_its_error(self):
        document = self.bench("-b", 4, "-e", 64, env=faulty("mismatch"), code=1)
        self.assertEqual([row["size"] for row in document["results"]], [4])
        self.assertIn("rank 1", document["error"])

    def test_a_crashed_rank_is_named(self):
        result = self.hocket("bench", "--ranks", 3, env=faulty("crash"), code=137)
        self.assertRegex(result.stderr, r"hocket: rank 2 \(pid \d+\) was killed by signal 9")

    def test_a_bad_setting(self):
        self.assertIn("HOCKET_TIMEOUT", self.hocket("bench", env={"HOCKET_TIMEOUT": "soon"}, code=2).stderr)

    def test_json_strings_are_escaped(self):
        lines = self.bench(*only(8), env=faulty("odd_description"))["description"]
        self.assertEqual(
            lines, ['"\\\t\x01', "\u00e9\u20ac\U0001f600", "\ufffd " + 3 * "\ufffd" + " " + 2 * "\ufffd"]
        )
