"""A report gets pasted into public bug trackers."""

from doctor import DoctorTest

SECRET = "Zq7xKw9v"
# Where the password goes, and what is shown instead. A is an address.
STORES = {
    "redis://:{}@A/job": "redis://***@A/job",
    "redis://user:{}@A/job": "redis://***@A/job",
    "redis://:x@{0}/?#{0}@A/job": "redis://***@A/job",
    "rediss://{}@A/job": "rediss://***@A/job",
    "tcp://user:{}@A": "tcp://***@A",
    "user:{}@A": "***@A",
    "redis://A/job?password={}": "redis://A/job?***",
    "redis://A/job?password=x@{}": "redis://***",
    "A,password={}": "A,***",
    "redis://:{}": "redis://:***",
    "redis://user:{}/job": "redis://user:***",
    "redis://user:12{}/job": "redis://user:***",
    'redis://:"; {}@A': "redis://***@A",
    "redis://:" + "{0}" * 1000 + "@A/job": "redis://***@A/job",
}


class Secrets(DoctorTest):
    def assert_hidden(self, env, *flags):
        """Returns the output. Half of the secret must not show either."""
        result = self.finish(self.start("doctor", *flags, env={"HWLOC_PLUGINS_PATH": "", **env}))
        self.assertIn(result.returncode, (0, 1))
        self.assertIn("HOCKET_SECRET", result.stdout)
        for half in (SECRET[:4], SECRET[4:]):
            self.assertNotIn(half.lower(), (result.stdout + result.stderr).lower())
        return result.stdout

    def test_the_secret_wherever_it_has_strayed(self):
        strayed = {
            "HOCKET_SECRET": f" {SECRET}\n",
            "HOCKET_STORE": f"file:///tmp/{SECRET}",
            "HOCKET_HOST_ID": "x" * 100 + SECRET,
            "HOCKET_LOG": "x" * 196 + SECRET,  # an error cuts its quote within it
            "HOCKET_TIMEOUT": f'5"; {SECRET}',
            "HOCKET_INTERFACE": SECRET,
            "HOCKET_ALGORITHM": SECRET,
            "HOCKET_TRACE": f"/no/such/{SECRET}",
            "HOCKET_RECORDS": f"/dev/null/{SECRET}",
            f"HOCKET_{SECRET}": "1",
            "HOCKET_" + "X" * 65 + SECRET: "1",
            "TORCHELASTIC_RUN_ID": SECRET,
            "RANK": "0",
            "WORLD_SIZE": "x" * 196 + SECRET,
        }
        self.assertIn('HOCKET_TIMEOUT is "***"; it accepts seconds', self.assert_hidden(strayed))
        self.assert_hidden(strayed, "--json")

    def test_a_secret_that_is_not_where_it_should_be(self):
        env = {
            "HOCKET_SECERT": SECRET,
            "hocket_secret": SECRET,
            f"HOCKET_SECRET: {SECRET}": "=",
            "HOCKET_TIMEOUT": f"5 HOCKET_SECRET={SECRET}",
            "HOCKET_TRANSPORT": f"redis://:{SECRET}@{self.untouched_address()}/job",
        }
        for flags in ([], ["--json"]):
            self.assertIn("HOCKET_SECERT", self.assert_hidden(env, *flags))

    def test_a_secret_that_is_too_long(self):
        self.assertIn("bytes long", self.assert_hidden({"HOCKET_SECRET": SECRET * 200}, "--no-self-test"))

    def test_passwords_in_stores(self):
        address = self.untouched_address()
        for store, shown in STORES.items():
            with self.subTest(store[:60]):
                env = {"HOCKET_STORE": store.replace("A", address).format(SECRET)}
                output = self.assert_hidden(env, "--json", "--no-self-test")
                self.assertIn(f'"HOCKET_STORE": {{"value": "{shown.replace("A", address)}"', output)

    def test_plain_stores_are_shown_whole(self):
        port = self.untouched_address().partition(":")[2]
        for store in (
            f"tcp://[::ffff:127.0.0.1]:{port}",
            f"redis://127.0.0.1:{port}/a:b",
            f"file://{self.folder}/a@b?c",
        ):
            self.assertEqual(
                self.report(env={"HOCKET_STORE": store}).value("settings", "HOCKET_STORE"), store
            )
