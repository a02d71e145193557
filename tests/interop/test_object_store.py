import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from s3_server import ACCESS_KEY, SECRET_KEY, S3Server

from conftest import (
    get_newest_step,
    list_saved_steps,
    make_command,
    run_program,
    start_process,
    start_tensorboard,
    wait_until,
)

# rclone uploads a checkpoint with 12 MiB of padding in three parts.
MULTIPART = {"RCLONE_S3_UPLOAD_CUTOFF": "5M", "RCLONE_S3_CHUNK_SIZE": "5M"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as started:
        yield started


def is_uploading(process):
    commands = []
    for children in Path(f"/proc/{process.pid}/task").glob("*/children"):
        try:
            for child in children.read_text().split():
                commands.append(Path(f"/proc/{child}/cmdline").read_text())
        except OSError:
            pass  # It has just exited.
    return any("--copy-links" in command for command in commands)


def test_run_survives_kills_wiped_disks_and_a_server_restart(tmp_path, server):
    directory = tmp_path / "run"
    remote = "test:bucket/killed"
    options = {"env": server.environment | MULTIPART}
    rng = random.Random(1)
    for attempt in range(10):
        mode = "mirror-async" if attempt % 2 else "mirror"
        command = make_command("driver", mode, directory, 10**9, remote, 12)
        with start_process(command, stderr=subprocess.PIPE, **options) as job:
            if attempt % 3 != 1:  # The others are killed while they fetch.
                wait_until(lambda: is_uploading(job) or job.poll() is not None)
            if attempt == 6:
                step = get_newest_step(directory)
                server.kill_server()
                server.start_server()
                wait_until(lambda step=step: get_newest_step(directory) > step)
            time.sleep(rng.uniform(0, 1.5))
            job.kill()
            assert job.wait() == -signal.SIGKILL, job.stderr.read()
        shutil.rmtree(directory, ignore_errors=True)

    server.run_rclone("copy", remote, tmp_path / "before")
    newest_step = get_newest_step(tmp_path / "before")
    assert newest_step > 0
    last_step = newest_step + 20
    # The driver verifies the final weights.
    log = run_program("driver", "mirror", directory, last_step, remote, 12, **options).stderr
    assert f"fetched step {newest_step} from the mirror {remote}" in log

    copy = tmp_path / "boards/copy"
    server.run_rclone("copy", remote, copy)
    assert len(list_saved_steps(copy)) == 2
    assert (
        f"resumed from step {last_step}"
        in run_program("driver", "mirror", copy, last_step, "", 12).stderr
    )
    shutil.copytree(directory, tmp_path / "boards/run")
    with start_tensorboard(tmp_path / "boards") as board:
        for run in ["run", "copy"]:
            steps = [step for step, _ in board.get_scalars("loss", last_step, run=run)]
            assert steps == list(range(1, last_step + 1))


def test_newest_of_more_than_1000_objects_is_found(tmp_path, server):
    directory = tmp_path / "run"
    run_program("driver", "keep-all", directory, 1100, "", 0)
    server.run_rclone("copy", "--transfers=8", directory, "test:bucket/many")
    shutil.rmtree(directory)
    log = run_program(
        "driver", "keep-all", directory, 1101, "test:bucket/many", 0, env=server.environment
    ).stderr
    assert "fetched step 1100" in log
    assert server.run_rclone("lsf", "test:bucket/many").stdout.count("ckpt-") == 1102


@pytest.mark.parametrize(
    ("remote", "expected_cause"),
    [
        ("test:no-bucket/run", 'the bucket or top directory "no-bucket" does not exist'),
        ("absent:bucket/run", "rclone's configuration has no such remote"),
        (f"test,secret_access_key=x{SECRET_KEY}:bucket/run", "the secret key is wrong"),
        (f"test,access_key_id=x{ACCESS_KEY}:bucket/run", "the access key is unknown"),
        (
            f"test,access_key_id=reader,secret_access_key={SECRET_KEY}:bucket/run",
            "access is denied",
        ),
    ],
    ids=["bucket", "remote", "secret", "key", "denied"],
)
def test_wrong_configuration_fails_at_the_start(tmp_path, server, remote, expected_cause):
    environment = server.environment | {"RCLONE_VERBOSE": "2"}
    result = run_program("driver", "mirror", tmp_path, 10, remote, 0, exit_code=1, env=environment)
    assert expected_cause in result.stderr
    assert SECRET_KEY not in result.stdout + result.stderr
    assert list_saved_steps(tmp_path) == []


def test_filter_in_the_environment_is_refused(tmp_path, server):
    environment = server.environment | {"RCLONE_MIN_SIZE": "1M"}
    result = run_program(
        "driver", "mirror", tmp_path, 10, "test:bucket/run", 0, exit_code=1, env=environment
    )
    assert "unset RCLONE_MIN_SIZE" in result.stderr


def test_later_job_takes_over(tmp_path, server):
    def start_job(name):
        command = make_command("driver", "mirror", tmp_path / name, 10**9, "test:bucket/shared", 0)
        return start_process(command, stderr=subprocess.PIPE, env=server.environment)

    with start_job("earlier") as earlier:
        wait_until(lambda: get_newest_step(tmp_path / "earlier") > 0)
        with start_job("later") as later:
            assert earlier.wait(timeout=60) == 1
            assert f"process {later.pid} " in earlier.stderr.read()
            step = get_newest_step(tmp_path / "earlier")
            wait_until(lambda: get_newest_step(tmp_path / "later") > step)


def test_remote_with_real_directories_and_unusual_names(tmp_path, server):
    remote = f":local:{tmp_path}/a mirror; é/-new"
    directory = tmp_path / "a:run"
    run_program("driver", "mirror", directory, 20, remote, 5, env=server.environment)
    flipped = tmp_path / "a mirror; é/-new/ckpt-00000020.safetensors"
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"?")
    shutil.rmtree(directory)
    log = run_program("driver", "mirror", directory, 20, remote, 5, env=server.environment).stderr
    assert "fetched step 10" in log
    assert flipped.with_suffix(".safetensors.damaged").exists()
