"""Devices and processes must be set up before JAX starts, so these suites run in subprocesses."""

import contextlib
import pathlib
import socket
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 600


@pytest.fixture
def run(tmp_path):
    """Runs a suite once for each list of arguments, all at the same time."""
    children = []

    def run(suite, *argument_lists):
        logs = [tmp_path / f"{i}.log" for i in range(len(argument_lists))]
        for log, arguments in zip(logs, argument_lists, strict=True):
            command = [sys.executable, "-m", f"tests.distributed.{suite}", *map(str, arguments)]
            with log.open("w") as output:
                children.append(subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=output))
        for _ in range(PATIENCE_SECONDS):
            codes = [child.poll() for child in children]
            if None not in codes or any(codes):
                break
            with contextlib.suppress(subprocess.TimeoutExpired):
                children[codes.index(None)].wait(1)
        assert codes == [0] * len(codes), "\n".join(log.read_text() for log in logs)

    yield run
    for child in children:
        child.kill()
        child.wait()


def test_four_devices(run):
    run("four_devices", [])


@pytest.mark.skipif(sys.platform == "win32", reason="JAX has no CPU collectives on Windows")
def test_two_processes(run):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    run("two_processes", [0, port], [1, port])
