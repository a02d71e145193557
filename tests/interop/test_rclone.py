import os

from conftest import (
    TOOLS,
    find_free_port,
    is_listening,
    list_saved_steps,
    run_program,
    start_process,
    wait_until,
)


def test_failed_uploads_are_retried_once_the_server_is_available(tmp_path):
    port = find_free_port()
    bucket = tmp_path / "bucket"
    bucket.mkdir()
    environment = {"PATH": os.environ["PATH"], "RCLONE_CONFIG": str(tmp_path / "rclone.conf")}
    upload_command = [
        TOOLS / "rclone",
        "copy",
        "--ignore-times",
        "{}",
        ":webdav:",
        f"--webdav-url=http://127.0.0.1:{port}",
        "--retries=1",
        "--low-level-retries=1",
    ]
    failed = run_program(
        "driver", "train", tmp_path / "run", 20, *upload_command, exit_code=1, env=environment
    )
    assert "has no copy" in failed.stderr
    assert list_saved_steps(tmp_path / "run") == [10, 20]

    with start_process(
        [TOOLS / "rclone", "serve", "webdav", bucket, f"--addr=127.0.0.1:{port}"], env=environment
    ):
        wait_until(lambda: is_listening(port))
        run_program("driver", "train", tmp_path / "run", 30, *upload_command, env=environment)
        # After going back, a step has the same name and size, and must still be uploaded again.
        name = "ckpt-00000030.safetensors"
        (bucket / name).write_bytes(bytes((bucket / name).stat().st_size))
        for record in (tmp_path / "run").glob(".runhook-copied-*"):
            record.unlink()
        run_program("driver", "train", tmp_path / "run", 30, *upload_command, env=environment)
        assert (bucket / name).read_bytes() == (tmp_path / "run" / name).read_bytes()
    assert list_saved_steps(bucket) == [10, 20, 30]
    assert "resumed from step 30" in run_program("driver", "train", bucket, 40).stderr
