"""Three network namespaces dressed as a cluster's nodes, with names and a stand-in for ssh."""

import functools
import os
from pathlib import Path

from network import hosts

NAMESPACES = dict(zip(("node01", "node02", "node03"), hosts.HOSTS))
NAMES = list(NAMESPACES)
SSH = "/run/ssh"
SSH_SCRIPT = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
node=$1
shift
export TMPDIR="/run/$node"
exec nsenter --net="/run/$node.net" --uts="/run/$node.uts" sh -c "$*"
"""


def on(node):
    return ["nsenter", f"--net=/run/{node}.net", f"--uts=/run/{node}.uts"]


@functools.cache
def make():
    hosts.Network().plug_all()
    os.environ["TMPDIR"] = "/run"
    table = "127.0.0.1 localhost\n"
    for node, namespace in NAMESPACES.items():
        table += f"{hosts.ipv4(namespace)} {node}\n"
        Path(f"/run/{node}.net").symlink_to(f"netns/{namespace}")
        Path(f"/run/{node}.uts").touch()
        Path("/run", node).mkdir()
        hosts.run(["unshare", f"--uts=/run/{node}.uts", "hostname", node])
    for name, text in {
        "hosts": table,
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    }.items():
        Path("/run", name).write_text(text)
        hosts.run(["mount", "--bind", f"/run/{name}", f"/etc/{name}"])
    Path(SSH).write_text(SSH_SCRIPT)
    Path(SSH).chmod(0o755)
