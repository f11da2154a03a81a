import fcntl

import harness


class FileStore(harness.KeysAndValues, harness.StoreTest):
    @property
    def address(self):
        return f"file://{self.folder}/new/store"

    def test_files_are_private_and_none_is_left(self):
        shell, store = self.opened(self.address), self.folder / "new/store"
        self.assertEqual(shell.ask("replace key - value"), "replaced")
        self.assertEqual([path.stat().st_mode & 0o777 for path in (store, *store.iterdir())], [0o700, 0o600])
        shell.ask("remove key")
        self.assertEqual(list(store.iterdir()), [])

    def test_a_lock_holds_until_the_deadline_and_ends_with_its_holder(self):
        shell = self.opened(self.address, HOCKET_TIMEOUT="200ms")
        with open(self.folder / "new/store/key.lock", "w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            self.assertRegex(shell.ask("replace key - value"), "TIMEOUT.*new/store")
        self.assertEqual(shell.ask("replace key - value"), "replaced")

    def test_a_rank_that_is_alone_touches_nothing(self):
        self.assertEqual(self.shell(self.address, HOCKET_SIZE="1").ask("open"), "none")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_bad_addresses_are_refused(self):
        cases = {
            "file://relative": "absolute path",
            "file:///dev/null/x": "cannot be used",
            "etcd://a": "tcp://host:port",
        }
        for address, words in cases.items():
            self.assertRegex(self.shell(address).ask("open"), f"ARGUMENT: HOCKET_STORE.*{words}")
