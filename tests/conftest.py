"""Helpers for the tests that drive built programs and check them with real tools."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from pathlib import Path

SOURCE = Path(__file__).parents[1]
BUILD = Path(os.environ["RUNHOOK_BUILD"])
TOOLS = Path(sys.executable).parent


def make_command(name, *arguments):
    return [str(BUILD / "bin" / name), *map(str, arguments)]


def run_command(arguments, exit_code=0, **options):
    result = subprocess.run(
        list(map(str, arguments)),
        capture_output=True,
        text=True,
        timeout=400,
        check=False,
        **options,
    )
    assert result.returncode == exit_code, result.stdout + result.stderr
    return result


def run_program(name, *arguments, **options):
    return run_command(make_command(name, *arguments), **options)


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.01)
    return result


def list_saved_steps(directory):
    return sorted(int(path.stem[5:]) for path in Path(directory).glob("ckpt-????????.safetensors"))


def get_newest_step(directory):
    return max(list_saved_steps(directory), default=-1)


@contextlib.contextmanager
def start_process(arguments, **options):
    with subprocess.Popen(list(map(str, arguments)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class TensorBoard:
    def __init__(self, port, log):
        self.port = port
        self.log = log

    def fetch(self, route, **query):
        url = f"http://127.0.0.1:{self.port}/data/plugin/{route}?{urllib.parse.urlencode(query)}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return opener.open(url).read()
        except urllib.error.HTTPError:
            return b"[]"  # TensorBoard has not loaded the data yet.

    def get_json(self, route, **query):
        return wait_until(lambda: json.loads(self.fetch(route, **query)))

    def get_scalars(self, tag, last_step, run="."):
        def get_points():
            points = [
                (step, value)
                for _, step, value in self.get_json("scalars/scalars", run=run, tag=tag)
            ]
            return points if points[-1][0] == last_step else None

        return wait_until(get_points)


@contextlib.contextmanager
def start_tensorboard(directory, load_fast="true"):
    port = find_free_port()
    log = Path(directory).with_suffix(".tensorboard.log")
    arguments = [
        TOOLS / "tensorboard",
        "--logdir",
        directory,
        "--host",
        "127.0.0.1",
        "--port",
        port,
        f"--load_fast={load_fast}",
        "--reload_interval=1",
        "--samples_per_plugin=scalars=10000000",
    ]
    with log.open("w") as output, start_process(arguments, stdout=output, stderr=output) as server:
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        yield TensorBoard(port, log)
