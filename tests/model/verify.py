"""Search a Promela model with spin, and compare the outcome with the expected one."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# Unoptimised, because compiling takes longer than most of the searches. Partial-order reduction gains
# nothing on these models, whose every move touches shared state.
COMPILE_FLAGS = ["-O0", "-w", "-DSAFETY", "-DNOREDUCE", "-DMEMLIM=1024"]
SEARCH_FLAGS = ["-n", "-m200000", "-w20"]
CUT_SHORT = ("Search not completed", "max search depth too small", "MEMLIM", "out of memory")


def run(command, folder):
    result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stdout}{command[0]} exited with {result.returncode}")
    return result.stdout


def complaint(report, expected):
    """Say what is wrong with the verifier's report, or return None."""
    error = re.search(r"^pan:\d+: (.*) \(at depth \d+\)$", report, re.MULTILINE)
    found = error.group(1) if error else "no error"
    if expected:
        return None if error and expected in found else f"expected {expected}, but found {found}"
    if error:
        return f"found {found}"
    if "errors: 0" not in report or any(sign in report for sign in CUT_SHORT):
        return "the search was cut short"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("switches", nargs="*", help="macros for the model, as NAME or NAME=VALUE")
    parser.add_argument("--expect", help="part of the error that spin must find; by default, none")
    parser.add_argument("--spin", default="spin")
    parser.add_argument("--compiler", default="cc")
    parser.add_argument("--scratch", help="where to make the working folder")
    arguments = parser.parse_args()

    # spin would otherwise look for gcc, to preprocess the model.
    spin = [arguments.spin, f"-P{arguments.compiler} -E -x c", *(f"-D{name}" for name in arguments.switches)]
    model = str(arguments.model.resolve())
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        print(run([*spin, "-a", model], folder), end="")
        run([arguments.compiler, *COMPILE_FLAGS, "pan.c", "-o", "pan"], folder)
        report = run(["./pan", *SEARCH_FLAGS], folder)
        print(report)
        problem = complaint(report, arguments.expect)
        trail = next(Path(folder).glob("*.trail"), None)
        if problem and trail:
            print(run(["./pan", "-r", trail.name], folder))
    sys.exit(problem)


if __name__ == "__main__":
    main()
