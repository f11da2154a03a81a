"""Runs unittest inside private namespaces, which take every interface, mount and process with them.

Usage: isolate.py [--may-skip] MODULE [UNITTEST_ARGUMENT...]
"""

import os
import subprocess
import sys

SKIPPED = 77
UNSHARE = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
# `ip netns` keeps its namespaces under /run.
PRIVATE_RUN = ["sh", "-c", 'mount -t tmpfs none /run && exec "$@"', "sh"]


def main():
    may_skip = sys.argv[1] == "--may-skip"
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    for as_whom in ([], ["--user", "--map-root-user"]):
        isolated = UNSHARE + as_whom + PRIVATE_RUN
        probe = subprocess.run([*isolated, "ip", "netns", "add", "probe"], capture_output=True, text=True)
        if probe.returncode == 0:
            tests = [sys.executable, "-B", "-m", "unittest", "-v", *sys.argv[1 + may_skip :]]
            os.execvp(isolated[0], isolated + tests)
    print(f"cannot make network namespaces: {probe.stderr}", file=sys.stderr)
    return SKIPPED if may_skip else 1


if __name__ == "__main__":
    sys.exit(main())
