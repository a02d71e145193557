import json
import os
import pty
import resource
import shutil
import signal
import struct
import subprocess
import time

import numpy
import pytest
import safetensors.numpy
from test_mpi import make_mpirun_command

from conftest import (
    SOURCE,
    get_newest_step,
    list_saved_steps,
    make_command,
    run_command,
    run_program,
    start_process,
    wait_until,
)

COMMANDS = ["list", "show", "verify", "diff", "export", "status", "save", "stop", "rollback"]


def run_cli(*arguments, **options):
    return run_program("runhook", *arguments, **options)


def read_json(*arguments, **options):
    return json.loads(run_cli(*arguments, "--json", **options).stdout)


def get_error(*arguments):
    result = run_cli(*arguments, exit_code=2)
    assert result.stdout == ""
    return result.stderr


def flip_last_bit(path):
    contents = path.read_bytes()
    path.write_bytes(contents[:-1] + bytes([contents[-1] ^ 1]))


def save_tensors(path, **tensors):
    safetensors.numpy.save_file(tensors, path)
    return path


def start_job(directory):
    """A job that saves only step 0 by itself."""
    return start_process(make_command("driver", "idle", directory), stderr=subprocess.DEVNULL)


@pytest.fixture
def run(tmp_path):
    directory = tmp_path / "a run"
    run_program("driver", "train", directory, 60)
    return directory


@pytest.fixture(scope="module")
def sharded_runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("sharded")
    for rank_count in [3, 1]:
        run_command(make_mpirun_command(rank_count, "model_parallel", root / str(rank_count), 5))
    return root / "3", root / "1"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_bad_arguments(tmp_path, command):
    assert "--json" in run_cli(command, "--help").stdout
    assert "required" in get_error(command)
    second = {"diff": [tmp_path], "export": [tmp_path / "output"], "rollback": [1]}.get(command, [])
    assert "does not exist" in get_error(command, tmp_path / "absent", *second)
    assert str(tmp_path) in get_error(command, tmp_path, *second)  # It is empty.
    assert list(tmp_path.iterdir()) == []


def test_list_shows_times_sizes_metrics_and_the_best(run):
    entries = read_json("list", run)
    assert [entry["step"] for entry in entries] == list_saved_steps(run)
    [best] = [entry for entry in entries if entry["best"]]
    weights = safetensors.numpy.load_file(best["path"])["weights"]
    assert best["metrics"]["eval/score"] == pytest.approx(weights.sum())
    assert "score" not in best["metrics"]
    assert best["bytes"] == os.path.getsize(best["path"])
    assert abs(best["time"] - time.time()) < 600

    (run / "ckpt-00000050.safetensors").write_bytes(b"")
    lines = run_cli("list", run).stdout.splitlines()
    assert "is damaged" in lines[-2]
    assert "rare = 37 (step 37)" in lines[-1]
    assert f"loss = {entries[-1]['metrics']['loss']:.6g}" in lines[-1]


def test_show_gives_ranges_and_hyperparameters(tmp_path, run):
    shown = read_json("show", run)
    [weights] = [tensor for tensor in shown["tensors"] if tensor["name"] == "weights"]
    expected = safetensors.numpy.load_file(run / "ckpt-00000060.safetensors")["weights"]
    assert (weights["shape"], weights["min"], weights["max"]) == (
        [2, 3],
        expected.min(),
        expected.max(),
    )
    assert (shown["step"], shown["hparams"]) == (60, {"rate": 1})
    assert "hyperparameter rate = 1" in run_cli("show", run, "--step", 50).stdout

    path = save_tensors(
        tmp_path / "file",
        x=numpy.array([numpy.nan, 2, -numpy.inf]),
        z=numpy.ones(2, numpy.complex64),
        empty=numpy.ones((0, 2)),
    )
    rows = [line.split() for line in run_cli("show", path).stdout.splitlines()]
    assert ["x", "F64", "[3]", "2", "2", "2"] in rows
    assert ["z", "C64", "[2]"] in rows
    assert "need a run's directory" in get_error("show", path, "--best")


def test_text_from_a_file_cannot_control_the_terminal(tmp_path):
    name = "a\x1b[2J\x9b\r\u202e"
    path = save_tensors(tmp_path / "file", **{name: numpy.ones(1)})
    other = save_tensors(tmp_path / "other", x=numpy.ones(1))
    header = json.dumps({name: {"dtype": "U8", "shape": [5], "data_offsets": [0, 0]}}).encode()
    (tmp_path / "damaged").write_bytes(struct.pack("<Q", len(header)) + header)
    outputs = [
        run_cli("show", path).stdout,
        run_cli("show", path, "--json").stdout,
        run_cli("diff", path, other, exit_code=1).stdout,
        run_cli("verify", tmp_path / "damaged", exit_code=1).stdout,
        get_error("show", tmp_path / "damaged"),
    ]
    for output in outputs:
        assert "[2J" in output
        assert output.replace("\n", "").isprintable()
    assert json.loads(outputs[1])["tensors"][0]["name"] == name


def test_verify_finds_each_damaged_file(tmp_path, run, sharded_runs):
    assert "00000060.safetensors is valid" in run_cli("verify", run).stdout
    flip_last_bit(run / "ckpt-00000050.safetensors")
    results = read_json("verify", run, exit_code=1)
    assert [result["path"] for result in results if not result["valid"]] == [
        str(run / "ckpt-00000050.safetensors")
    ]

    copy = shutil.copytree(sharded_runs[0], tmp_path / "copy")
    flip_last_bit(copy / "ckpt-00000005.rank-2.safetensors")
    assert (
        "rank-2.safetensors is damaged"
        in run_cli("verify", copy / "ckpt-00000005.safetensors", exit_code=1).stdout
    )
    (copy / "ckpt-00000005.rank-2.safetensors").unlink()
    assert "a rank file is missing" in run_cli("list", copy).stdout
    shutil.copy(run / "ckpt-00000060.safetensors", run / "ckpt-00000050.safetensors")
    assert "not saved by a session as step 50" in run_cli("verify", run, exit_code=1).stdout
    (tmp_path / "text").write_text("not a checkpoint")
    assert "is not a safetensors file" in run_cli("verify", tmp_path / "text", exit_code=1).stdout


def test_diff_compares_tensors_and_not_files(tmp_path, run, sharded_runs):
    run_program("driver", "train", tmp_path / "equal", 60)
    assert "tensors are equal" in run_cli("diff", run, tmp_path / "equal").stdout
    for last_step in [25, 60]:
        run_program("driver", "train", tmp_path / "extended", last_step)
    assert "--ignore-hooks" in run_cli("diff", run, tmp_path / "extended", exit_code=1).stdout
    run_cli("diff", run, tmp_path / "extended", "--ignore-hooks")
    assert read_json("diff", *sharded_runs)["equal"]

    ones = numpy.ones(3)
    first = save_tensors(
        tmp_path / "a", value=ones, zero=0 * ones, kind=ones, shape=ones, only=ones
    )
    second = save_tensors(
        tmp_path / "b",
        value=numpy.array([1, 1.5, -1]),
        zero=-0.0 * ones,
        kind=ones.astype("f4"),
        shape=ones[:2],
    )
    tensors = {
        tensor["name"]: tensor
        for tensor in read_json("diff", first, second, exit_code=1)["tensors"]
    }
    assert (tensors["value"]["different_count"], tensors["value"]["max_difference"]) == (2, 2)
    assert (tensors["zero"]["different_count"], tensors["zero"]["max_difference"]) == (3, 0)
    assert [tensors[name]["b"] for name in ["kind", "shape", "only"]] == [
        "F32 [3]",
        "F64 [2]",
        "absent",
    ]
    large = [save_tensors(tmp_path / str(n), x=numpy.array([2**60 + n])) for n in [0, 3]]
    assert "by up to 3" in run_cli("diff", *large, exit_code=1).stdout
    assert "1 -> not set" in run_cli("diff", run, first, exit_code=1).stdout


def test_export_joins_shards_and_converts(tmp_path, sharded_runs):
    output = tmp_path / "new/model.safetensors"
    expected = safetensors.numpy.load_file(sharded_runs[1] / "ckpt-00000005.safetensors")["weights"]
    run_cli("export", sharded_runs[0], output)
    exported = safetensors.numpy.load_file(output)
    assert exported.keys() == {"weights", "rng"}
    assert numpy.array_equal(exported["weights"], expected)

    options = ["--prefix", "wei", "--strip-prefix", "--dtype", "f16"]
    assert "use --force" in get_error("export", sharded_runs[0], output, *options)
    run_cli("export", sharded_runs[0], output, *options, "--force")
    [(name, halves)] = safetensors.numpy.load_file(output).items()
    assert name == "ghts"
    assert numpy.array_equal(halves, expected.astype(numpy.float16))


def test_export_takes_the_best_and_never_damages_its_input(tmp_path, run):
    [best] = [entry for entry in read_json("list", run) if entry["best"]]
    assert read_json("export", run, tmp_path / "best", "--best")["source"] == best["path"]
    assert "name of a checkpoint" in get_error("export", run, best["path"], "--force")
    assert "no tensor whose name begins" in get_error(
        "export", run, tmp_path / "output", "--prefix", "?"
    )
    large = save_tensors(tmp_path / "large", x=numpy.array([-numpy.inf, 65520]))
    assert "beyond the range of F16" in get_error(
        "export", large, tmp_path / "output", "--dtype", "F16"
    )
    flip_last_bit(run / "ckpt-00000060.safetensors")
    assert "fails its checksum" in get_error("export", run, tmp_path / "output")
    assert not list(tmp_path.glob("*output*"))


def test_export_writes_hugging_face_shards(tmp_path):
    tensors = {f"layer.{i}": numpy.full(100, i, numpy.float32) for i in range(5)}
    source = save_tensors(tmp_path / "source", **tensors)
    model = tmp_path / "model"
    run_cli("export", source, model, "--max-shard-size", "1kB")
    index = json.loads((model / "model.safetensors.index.json").read_text())
    assert index["metadata"]["total_size"] == 2000
    assert index["weight_map"]["layer.4"] == "model-00003-of-00003.safetensors"
    for name, file_name in index["weight_map"].items():
        assert numpy.array_equal(
            safetensors.numpy.load_file(model / file_name)[name], tensors[name]
        )
    run_cli("diff", source, model)
    assert "no checksums" in run_cli("verify", model).stdout
    run_cli("export", source, model, "--max-shard-size", "1MB", "--force", "--in-place")
    assert [path.name for path in model.glob("model-*")] == ["model-00001-of-00001.safetensors"]
    assert "must be more than 0" in get_error("export", source, model, "--max-shard-size", 0)


def test_export_keeps_tied_weights(tmp_path):
    source, output = tmp_path / "source", tmp_path / "output"
    safetensors.numpy.save_file({"embedding": numpy.ones(2)}, source, {"head.weight": "embedding"})
    run_cli("export", source, output, "--prefix", "head", "--strip-prefix")
    assert safetensors.numpy.load_file(output)["weight"].tolist() == [1, 1]


def test_large_file_takes_little_memory_and_shows_progress(tmp_path):
    size = 2 << 30
    header = json.dumps(
        {"x": {"dtype": "F32", "shape": [size // 4], "data_offsets": [0, size]}}
    ).encode()
    with (tmp_path / "sparse").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(file.tell() + size)

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))

    terminal, device = pty.openpty()
    command = make_command("runhook", "diff", tmp_path / "sparse", tmp_path / "sparse")
    subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=device, preexec_fn=limit_memory, check=True
    )
    os.close(device)
    assert b"% of 2 GiB" in os.read(terminal, 4096)
    os.close(terminal)


def test_live_job_saves_stalls_and_stops(tmp_path):
    with start_job(tmp_path) as job:
        wait_until(lambda: get_newest_step(tmp_path) == 0)
        assert "stop it before rolling back" in get_error("rollback", tmp_path, 0)
        saved_step = read_json("save", tmp_path)["saved_step"]
        assert list_saved_steps(tmp_path) == [0, saved_step]
        status = read_json("status", tmp_path)
        assert (status["state"], status["saved_step"]) == ("running", saved_step)
        assert 0 < status["steps_per_second"] <= 1000
        assert f"process {job.pid} " in status["process"]

        job.send_signal(signal.SIGSTOP)
        try:
            assert (
                "has not completed"
                in run_cli("save", tmp_path, "--timeout", 0.2, exit_code=1).stderr
            )
            wait_until(
                lambda: read_json("status", tmp_path, "--stall-seconds", 0)["state"] == "stalled"
            )
        finally:
            job.send_signal(signal.SIGCONT)
        last_step = read_json("stop", tmp_path)["saved_step"]
        assert job.wait() == 0
    assert last_step == get_newest_step(tmp_path) > saved_step
    assert "finished (requested)" in run_cli("status", tmp_path).stdout
    assert "no job is running" in get_error("stop", tmp_path)


def test_stale_request_does_not_stop_the_next_job(tmp_path):
    with start_job(tmp_path) as job:
        wait_until(lambda: get_newest_step(tmp_path) == 0)
        job.send_signal(signal.SIGSTOP)
        run_cli("stop", tmp_path, "--timeout", 0)
        job.kill()
    assert read_json("status", tmp_path)["state"] == "interrupted"
    with start_job(tmp_path) as job:
        wait_until(lambda: read_json("status", tmp_path)["state"] == "running")
        run_cli("save", tmp_path)
        assert job.poll() is None
        job.terminate()
        assert job.wait() == 75
    assert "interrupted (preempted)" in run_cli("status", tmp_path).stdout
    assert not list(tmp_path.glob(".runhook-request-*"))


def test_request_to_a_job_that_is_replaced_fails(tmp_path):
    with start_job(tmp_path) as job:
        wait_until(lambda: get_newest_step(tmp_path) == 0)
        assert "not a number of seconds" in get_error("save", tmp_path, "--timeout", "nan")
        job.send_signal(signal.SIGSTOP)
        with start_process(
            make_command("runhook", "save", tmp_path), stderr=subprocess.PIPE
        ) as command:
            wait_until(lambda: any(tmp_path.glob(".runhook-request-*")))
            command.send_signal(signal.SIGSTOP)
            job.kill()
            job.wait()
            with start_job(tmp_path):
                wait_until(lambda: not any(tmp_path.glob(".runhook-request-*")))
                command.send_signal(signal.SIGCONT)
                assert command.wait() == 1


def test_stop_reaches_every_rank(tmp_path):
    command = make_mpirun_command(2, "data_parallel", tmp_path, 10**9)
    with start_process(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        wait_until(lambda: get_newest_step(tmp_path) >= 0)
        step = read_json("stop", tmp_path)["saved_step"]
        assert f"requested at step {step}" in job.stdout.read()
    assert [
        tensor["rank"]
        for tensor in read_json("show", tmp_path)["tensors"]
        if tensor["name"] == "rng"
    ] == [0, 1]


def test_rollback_destroys_nothing(run):
    newest = (run / "ckpt-00000060.safetensors").read_bytes()
    assert "no checkpoint of step 51" in get_error("rollback", run, 51)
    assert read_json("rollback", run, 50)["abandoned_steps"] == [60]
    assert (run / "ckpt-00000060.safetensors.abandoned").read_bytes() == newest
    assert "resumed from step 50" in run_program("driver", "train", run, 70).stderr
    flip_last_bit(run / "ckpt-00000060.safetensors")
    assert "is damaged" in get_error("rollback", run, 60)
    assert get_newest_step(run) == 70


def test_run_of_release_0_1(tmp_path):
    run = shutil.copytree(SOURCE / "tests/data/version-1-run", tmp_path / "run")
    assert [entry["step"] for entry in read_json("list", run)] == [10, 20]
    assert read_json("list", run)[-1]["metrics"]
    assert read_json("status", run)["state"] == "unknown"
    run_cli("verify", run)
    run_cli("export", run, tmp_path / "model")
    difference = read_json("diff", run, run / "ckpt-00000010.safetensors", exit_code=1)
    assert {tensor["name"]: tensor["max_difference"] for tensor in difference["tensors"]}[
        "count"
    ] == 10
    run_cli("rollback", run, 10)
    assert read_json("show", run)["step"] == 10
