"""The package as a whole: what it imports, its command, its types, and the end of the interpreter."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import hocket
from hocket import _core, _errors
from jobs import launch

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGE = Path(hocket.__file__).parent


def test_the_example():
    result = launch(3, (CHECKOUT / "examples/allreduce.py").read_text())
    assert sorted(result.stdout.splitlines()) == [
        f"rank {rank}: 3 ranks, whose numbers add up to 3" for rank in range(3)
    ], result.stderr


def test_it_imports_no_other_package():
    script = """
        import sys
        before = set(sys.modules)
        import hocket
        hocket.init().allgather_object(hocket.launcher())
        print({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert launch(1, script).stdout == "{'hocket'}\n"


def test_the_command_passes_on_its_exit_code_and_ignores_no_signal():
    assert launch(1, "raise SystemExit(7)").returncode == 7
    command = [sys.executable, "-m", "hocket", "run", "-n", "1", "grep", "SigIgn", "/proc/self/status"]
    direct = subprocess.check_output(command[-3:], text=True)
    assert subprocess.check_output(command, text=True) == direct


def test_a_package_without_the_command_says_what_to_install(tmp_path):
    script = "import sys, hocket.__main__ as command; command._core.__file__ = sys.argv[1]; command.main()"
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "core"], capture_output=True, text=True)
    assert result.returncode == 2 and "libhwloc-dev" in result.stderr


def test_exit_with_everything_unfinished():
    script = """
        import atexit, threading
        atexit.register(lambda: print(comm.allgather_object(comm.rank)))
        import hocket
        comm, own = hocket.init(), hocket.init(0, 1)
        shared = own.alloc_bytes(10)
        own.irecv(shared)
        own.irecv(bytearray(1)).add_done_callback(print)
        held = hocket.init(0, 1).irecv(bytearray(1))

        def churn():
            while True:
                own.irecv(bytearray(1), 0, 1).add_done_callback(id)
                own.send(b"x", 0, 1)

        threading.Thread(target=churn, daemon=True).start()
        threading.Thread(target=own.recv, args=[bytearray(1), 0, 2], daemon=True).start()
    """
    result = launch(2, script)
    assert (result.returncode, result.stdout, result.stderr) == (0, "[0, 1]\n" * 2, "")


def test_a_rank_that_exits_without_close_has_left_and_not_died():
    script = """
        import ctypes, hocket
        comm = hocket.init(transport="tcp")
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(comm))  # so that it is never collected
        if comm.rank:
            comm.send_object("last words", 0)
        else:
            print(comm.recv_object(1))
            try:
                comm.barrier()
            except hocket.PeerLostError as error:
                print(error)
    """
    result = launch(2, script)
    assert re.match("last words\n.*rank 1 .*destroyed", result.stdout), result


def test_the_enumerations_are_the_headers():
    header = re.sub(r"/\*.*?\*/", "", (CHECKOUT / "include/hocket.h").read_text(), flags=re.S)

    def names(enumeration):
        return re.findall(
            r"HOCKET_(?:ERR_)?(\w+)", re.search(f"enum {enumeration} {{(.*?)}}", header, re.S)[1]
        )

    assert [(each.value, each.name) for each in hocket.DType] == list(enumerate(names("hocket_dtype")))
    assert [(each.value, each.name) for each in hocket.Op] == list(enumerate(names("hocket_op")))
    assert [kind.status for kind in _errors.BY_STATUS[1:]] == names("hocket_status")[1:]
    assert hocket.__version__ == ".".join(re.findall(r"HOCKET_VERSION_\w+ (\d+)", header))


def test_the_stubs_are_the_extensions():
    assert (PACKAGE / "py.typed").exists()
    stubs = ast.parse((PACKAGE / "_core.pyi").read_text()).body
    for kind in _core.Communicator, _core.Request:
        [declared] = [node.body for node in stubs if getattr(node, "name", "") == kind.__name__]
        assert {node.name for node in declared} == {name for name in vars(kind) if not name.startswith("__")}
        for node in declared:
            if "=" in (getattr(getattr(kind, node.name), "__text_signature__", None) or ""):
                real = list(inspect.signature(getattr(kind, node.name)).parameters)
                assert real[: len(node.args.args)] == [argument.arg for argument in node.args.args]
