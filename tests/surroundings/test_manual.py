"""docs/known-faults.md names only tests that exist."""

import re
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
PAGE = (TESTS.parent / "docs/known-faults.md").read_text()
NAMED_TEST = re.compile(r"`([\w/]+\.(?:c|py))`: ((?:`\w+`(?:, )?)+)")


def is_run(name, path):
    source = path.read_text()
    if path.suffix == ".py":
        return name.startswith("test_") and f"def {name}(" in source
    return f"static void {name}(" in source and re.search(rf"[A-Z]\(\s*{name}\b", source)


class Manual(unittest.TestCase):
    def test_each_report_names_a_test(self):
        rows = [line for line in PAGE.splitlines() if re.match(r"\| [\w/-]+#\d+ ", line)]
        self.assertGreater(len(rows), 20)
        self.assertEqual([row for row in rows if not NAMED_TEST.search(row)], [])

    def test_each_test_named_is_run(self):
        for file, names in NAMED_TEST.findall(PAGE):
            for name in re.findall(r"\w+", names):
                self.assertTrue(is_run(name, TESTS / file), f"{file} does not run {name}")
