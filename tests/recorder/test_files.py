"""Reading files: the sample of version 1, damaged copies of it, and large jobs made from it."""

import struct
from pathlib import Path

from harness import AWKWARD, AWKWARD_IN_JSON, RecorderTest, column

SAMPLE = Path(__file__).parent / "version1/mismatch.hocket"
HEAD_BYTES, CALL_BYTES = 3008, 128
# Where version 1 has its fields. The reader's own header is not consulted, so that it cannot drift.
FIELDS = {
    "version": (8, "I"),
    "head_bytes": (12, "I"),
    "call_bytes": (16, "I"),
    "call_count": (20, "I"),
    "state": (32, "I"),
    "rank": (72, "i"),
    "size": (76, "i"),
    "pid": (84, "i"),
    "taken": (104, "q"),
    "host": (160, "72s"),
    "failure": (320, "1536s"),
    "last_count": (HEAD_BYTES + 2 * CALL_BYTES + 16, "Q"),
    "last_kind": (HEAD_BYTES + 2 * CALL_BYTES + 48, "B"),
}
RANK_0 = SAMPLE.read_bytes()[: HEAD_BYTES + 3 * CALL_BYTES]


def sealed(record, **changes):
    record = bytearray(record)
    for name, value in changes.items():
        struct.pack_into("<" + FIELDS[name][1], record, FIELDS[name][0], value)
    record[24:32] = bytes(8)
    checksum = 0xCBF29CE484222325
    for byte in record:
        checksum = (checksum ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    record[24:32] = struct.pack("<Q", checksum)
    return bytes(record)


class Files(RecorderTest):
    def write(self, content, name="made.hocket"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def test_version_1_always_opens(self):
        self.assertEqual(
            self.status("--calls", 3, SAMPLE, code=1).stdout, SAMPLE.with_suffix(".txt").read_text()
        )
        whole, part = self.groups(SAMPLE, code=1)
        self.assertEqual((whole["name"], whole["failure"]["status"]), ("sample", "MISMATCH"))
        self.assertEqual([call["count"] for call in column(whole, "call")], [100, 99, 100])
        self.assertEqual(column(part, "state"), ["in flight", "idle", "idle"])

    def test_fields_added_at_the_ends_are_skipped(self):
        calls = [RANK_0[at : at + CALL_BYTES] for at in range(HEAD_BYTES, len(RANK_0), CALL_BYTES)]
        grown = RANK_0[:HEAD_BYTES] + b"\xff" * 64 + b"".join(call + b"\xff" * 8 for call in calls)
        path = self.write(sealed(grown, head_bytes=HEAD_BYTES + 64, call_bytes=CALL_BYTES + 8))
        plain = self.write(RANK_0, "plain")
        self.assertEqual(self.groups("--calls", 9, path, code=1), self.groups("--calls", 9, plain, code=1))

    def test_bad_files_get_their_cause(self):
        for content, words in [
            (b"", "is empty"),
            (b'{"traceEvents": []}', "is not a record"),
            (RANK_0[:5], "is cut short"),
            (RANK_0[:1000], "is cut short"),
            (RANK_0[:-1], "is cut short"),
            (RANK_0[:170] + b"x" + RANK_0[171:], "is damaged: a record does not match its checksum"),
            (RANK_0 + b"\n", "is damaged: other bytes follow"),
            (RANK_0.replace(b"\r\n", b"\n"), "was changed as if it were text"),
            (RANK_0.decode(errors="replace").encode(), "was changed as if it were text"),
            (sealed(RANK_0, version=2), "has format version 2, but this command reads version 1"),
            (sealed(RANK_0, call_count=2**31), "is damaged: a record has impossible sizes"),
            (sealed(RANK_0, head_bytes=8), "is damaged: a record has impossible sizes"),
            *(
                (sealed(RANK_0, **change), "holds a record that makes no sense")
                for change in ({"rank": 3}, {"size": 2**30}, {"state": 9}, {"last_kind": 48}, {"taken": -1})
            ),
        ]:
            path = self.write(content)
            self.assertIn(f"hocket status: {path} {words}", self.status(path, code=2).stderr)
        self.assertIn("absent cannot be opened: No such file", self.status("absent", code=2).stderr)

    def test_a_folder_shows_what_it_can(self):
        self.assertIn("holds no file whose name ends in .hocket", self.status(".", code=2).stderr)
        self.write(RANK_0, "node0/job/rank-0.hocket")
        self.write(RANK_0, "node0/job/rank-0 (copy).hocket")
        self.write(sealed(RANK_0, rank=2, host=b"node1"), "node1/job/rank-2.hocket")
        self.write(b"attributes", "node1/job/._rank-2.hocket")
        self.write(b"words", "notes.txt")
        (self.folder / "loop").symlink_to(self.folder)
        [group] = self.groups(".", code=1)
        self.assertEqual((column(group, "host"), group["no_record"]), (["node0", "node1"], [1]))
        self.write(RANK_0[:100], "node1/job/rank-1.hocket")
        self.assertEqual(self.groups(".", code=2), [group])

    def test_hosts_messages_and_file_names_stay_text(self):
        awkward = AWKWARD.encode(errors="surrogateescape")
        path = self.write(sealed(RANK_0, host=awkward, failure=awkward + b"\n" + b"x" * 2000))
        self.assertEqual(column(self.groups(path, code=1)[0], "host"), [AWKWARD_IN_JSON])
        result = self.status(path, AWKWARD, code=2)
        lines = (result.stdout + result.stderr).split("\n")
        self.assertEqual([line.isprintable() for line in lines], [True] * 7)

    def large_job(self, count_of):
        ranks = [rank for rank in range(200) if rank not in (50, 51, 52, 199)]
        changes = (
            {"rank": rank, "host": b"n%d" % (rank // 8), "last_count": count_of(rank)} for rank in ranks
        )
        return self.write(b"".join(sealed(RANK_0, size=200, **change) for change in changes))

    def test_equal_ranks_share_a_row(self):
        path = self.large_job(lambda rank: 7 if rank == 1 else 100)
        rows = self.status(path, code=1).stdout.splitlines()[3:]
        self.assertEqual(len(rows), 3)
        self.assertRegex(rows[0], r"^  0,2-49,53-198 +several +several +failed .*count 100.*\)$")
        self.assertRegex(rows[1], r"^  1 +n0 +\d+ +failed .*count 7.* blamed, call 3 differs$")
        self.assertRegex(rows[2], r"^  50-52,199 +no record$")
        self.assertEqual(len(self.status("--all", path, code=1).stdout.splitlines()), 3 + 196 + 1)

    def test_a_job_in_which_all_differ_stays_short(self):
        lines = self.status(self.large_job(lambda rank: rank), code=1).stdout.splitlines()
        self.assertEqual((len(lines), lines[-1]), (3 + 17 + 2, "  and 179 more, which --all shows"))
