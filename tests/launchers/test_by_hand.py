"""Ranks that are started one by one on several hosts."""

import cluster
from harness import EXAMPLE, LauncherTest, sums


class ByHand(LauncherTest):
    def test_a_name_that_is_loopback_on_its_own_host(self):
        table = self.folder / "hosts"
        table.write_text("127.0.1.1 node01\n")
        debian = ["unshare", "--mount", "sh", "-c", f'mount --bind {table} /etc/hosts && exec "$0"']
        settings = {"HOCKET_STORE": "tcp://node01:4000", "HOCKET_SIZE": "4"}
        for handed_out in (False, True):
            jobs = [
                self.start(
                    *(debian if host == "node01" else []),
                    EXAMPLE,
                    host=host,
                    HOCKET_RANK="" if handed_out else str(rank),
                    **settings,
                )
                for rank, host in enumerate([*cluster.NAMES, "node01"])
            ]
            self.assert_prints(sums(4), *jobs)
