import subprocess

import pytest
import safetensors.torch
import torch

from conftest import (
    get_newest_step,
    make_command,
    run_program,
    start_process,
    start_tensorboard,
    wait_until,
)


def create_python_model():
    nn = torch.nn
    return nn.Sequential(
        nn.Linear(8, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 1)
    ).eval()


def assert_same_outputs(model, output):
    expected = model(torch.linspace(-1, 1, 16).view(2, 8)).flatten().tolist()
    assert [float(token) for token in output.split()[1:]] == pytest.approx(expected, rel=1e-6)


def test_libtorch_resume_is_bit_identical_and_loadable_in_pytorch(tmp_path):
    for step in [200, 600]:
        with start_process(
            make_command("torch_mlp", tmp_path / "killed", 10**6), stderr=subprocess.DEVNULL
        ) as process:
            wait_until(lambda step=step: get_newest_step(tmp_path / "killed") >= step)
            process.kill()
    last_step = get_newest_step(tmp_path / "killed") + 300
    output = run_program("torch_mlp", tmp_path / "killed", last_step).stdout
    run_program("torch_mlp", tmp_path / "reference", last_step)
    killed, reference = (
        safetensors.torch.load_file(tmp_path / name / f"ckpt-{last_step:08}.safetensors")
        for name in ["killed", "reference"]
    )
    assert "optimizer/0/0/exp_avg" in killed
    torch.testing.assert_close(killed, reference, rtol=0, atol=0)

    model = create_python_model()
    model.load_state_dict({name: tensor for name, tensor in killed.items() if "/" not in name})
    assert_same_outputs(model, output)


def test_libtorch_warm_starts_from_pytorch_model(tmp_path):
    model = create_python_model()
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    assert_same_outputs(
        model, run_program("torch_mlp", tmp_path / "run", 0, tmp_path / "model.safetensors").stdout
    )


def test_ceres_fit_converges_after_preemption(tmp_path):
    assert (
        "preempted at step 4" in run_program("ceres_fit", tmp_path / "run", 4, exit_code=75).stdout
    )
    tokens = run_program("ceres_fit", tmp_path / "run").stdout.replace(",", "").split()
    assert tokens[0] == "finished"
    assert [float(tokens[-4]), float(tokens[-1])] == pytest.approx([0.3, 0.1], abs=0.01)
    last_step = get_newest_step(tmp_path / "run")
    with start_tensorboard(tmp_path / "run") as board:
        steps, costs = zip(*board.get_scalars("cost", last_step), strict=True)
    assert list(steps) == list(range(1, last_step + 1))
    assert list(costs) == sorted(costs, reverse=True)
