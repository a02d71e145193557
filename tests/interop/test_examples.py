import gzip
import platform
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import safetensors.numpy

from conftest import (
    get_newest_step,
    make_command,
    run_command,
    run_program,
    start_process,
    start_tensorboard,
    wait_until,
)

DATA = Path("/usr/share/datasets/fashion-mnist")


def test_fashion_mnist_is_identical_after_kill_preemption_and_directory_removal(tmp_path):
    reference = run_program("fashion_mnist", "--dir", tmp_path / "reference").stdout.splitlines()
    assert float(re.fullmatch(r"test accuracy (0\.\d{4})", reference[-3])[1]) >= 0.88

    arguments = ["--dir", tmp_path / "run", "--mirror", tmp_path / "mirror"]
    for step, signal_number, exit_code in [
        (1500, signal.SIGKILL, -signal.SIGKILL),
        (3000, signal.SIGTERM, 75),
    ]:
        with start_process(
            make_command("fashion_mnist", *arguments), stderr=subprocess.DEVNULL
        ) as process:
            wait_until(lambda step=step: get_newest_step(tmp_path / "run") >= step)
            process.send_signal(signal_number)
            assert process.wait() == exit_code
    stop_step = get_newest_step(tmp_path / "run")
    shutil.rmtree(tmp_path / "run")
    resumed = run_program("fashion_mnist", *arguments)
    assert f"resumed from step {stop_step}" in resumed.stderr
    assert resumed.stdout.splitlines()[-3:-1] == reference[-3:-1]
    assert not re.findall(r"n/a|\(step \d+\)", resumed.stderr)
    assert " best " in run_program("runhook", "list", tmp_path / "run").stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates an older x86-64")
def test_fashion_mnist_is_bit_identical_on_another_cpu(tmp_path):
    for source in DATA.glob("*.gz"):  # A subset of the data, since emulation is slow.
        with gzip.open(source) as file:
            header = bytearray(file.read(16 if "images" in source.name else 8))
            header[4:8] = (240).to_bytes(4, "big")
            body = file.read(240 * (28 * 28 if "images" in source.name else 1))
        (tmp_path / source.name).write_bytes(gzip.compress(header + body))
    arguments = make_command("fashion_mnist", "--data", tmp_path, "--steps", 3, "--dir")
    native = run_command([*arguments, tmp_path / "native"])
    emulated = run_command(["qemu-x86_64", "-cpu", "Nehalem", *arguments, tmp_path / "emulated"])
    assert re.search(r"weights digest \w+", native.stdout)[0] in emulated.stdout


def test_fashion_mnist_reports_invalid_inputs(tmp_path):
    name = "train-images-idx3-ubyte.gz"
    assert (
        f"{name} cannot be opened"
        in run_program("fashion_mnist", "--data", tmp_path, exit_code=1).stderr
    )
    (tmp_path / name).write_bytes((DATA / name).read_bytes()[:99_999])
    assert (
        f"{name} is cut short"
        in run_program("fashion_mnist", "--data", tmp_path, exit_code=1).stderr
    )
    assert "whole number" in run_program("fashion_mnist", "--steps", "1e3", exit_code=1).stderr


def test_actor_critic_passes_the_resume_check():
    assert "gives the same bits" in run_program("actor_critic", "--check").stdout


@pytest.mark.parametrize(
    ("program", "state_name"),
    [("actor_critic", "replay_buffer/state"), ("ensmallen_fit", "velocity")],
)
def test_example_is_identical_after_kills(tmp_path, program, state_name):
    killed = tmp_path / "killed"
    for step in [500, 1500, 2500]:
        command = make_command(program, killed, 10**6)
        with start_process(command, stderr=subprocess.DEVNULL) as process:
            wait_until(lambda step=step: get_newest_step(killed) >= step)
            process.kill()
    last_step = get_newest_step(killed) + 600
    runs = []
    for directory in [killed, tmp_path / "reference"]:
        run_program(program, directory, last_step)
        tensors = safetensors.numpy.load_file(directory / f"ckpt-{last_step:08}.safetensors")
        logs = [path.read_text() for path in directory.glob("log.csv")]
        runs.append(({name: tensor.tobytes() for name, tensor in tensors.items()}, logs))
    assert len(runs[0][0][state_name]) > 0
    assert runs[0] == runs[1]


def test_tutorial_is_identical_after_kill_and_preemption(tmp_path):
    interrupted, reference = tmp_path / "interrupted", tmp_path / "reference"
    interrupted.mkdir()
    reference.mkdir()
    run_directory = interrupted / "runs/tutorial"
    command = make_command("tutorial", 10**9)
    with start_process(command, cwd=interrupted, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: get_newest_step(run_directory) >= 1000)
        process.kill()
    with start_process(command, cwd=interrupted, stderr=subprocess.PIPE) as process:
        assert any("loss" in line for line in process.stderr)  # The first step has run.
        process.terminate()
        assert process.wait() == 75
    last_step = get_newest_step(run_directory) + 100
    for directory in [interrupted, reference]:
        run_program("tutorial", last_step, cwd=directory)
    run_program("runhook", "diff", run_directory, reference / "runs/tutorial")


def test_tutorial_passes_the_resume_check():
    assert "gives the same bits" in run_program("tutorial", "--check").stdout


def test_custom_hook_restores_its_state(tmp_path):
    run_program("custom_hook", tmp_path)
    assert (
        "starting at step 300 with 19200 examples seen"
        in run_program("custom_hook", tmp_path).stdout
    )


def test_evaluator_watches_a_run_from_another_process(tmp_path):
    directory = tmp_path / "runs/first"
    with start_process(
        make_command("evaluator", directory, 3), stdout=subprocess.DEVNULL
    ) as evaluator:
        run_program("quickstart", cwd=tmp_path)
        assert evaluator.wait() == 0
    assert run_program("evaluator", directory, 0).stdout == ""
    with start_tensorboard(directory) as board:
        steps = [step for step, _ in board.get_scalars("distance", 1000, run="evaluator")]
    assert steps[-5:] == [200, 400, 600, 800, 1000]
