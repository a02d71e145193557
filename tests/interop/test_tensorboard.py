import io
import json
import random
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest
from PIL import Image

from conftest import get_newest_step, make_command, run_program, start_process, start_tensorboard

for_both_readers = pytest.mark.parametrize("load_fast", ["true", "false"])


@for_both_readers
def test_tensorboard_reads_every_summary_type(tmp_path, load_fast):
    run_program("driver", "write-summaries", tmp_path / "run")
    with start_tensorboard(tmp_path / "run", load_fast) as board:
        assert board.get_scalars("loss/é", 3) == [(1, 0.5), (2, 1.0), (3, 1.5)]
        assert (
            "<strong>bold</strong> é" in board.get_json("text/text", run=".", tag="note")[0]["text"]
        )

        [[_, step, buckets]] = board.get_json("histograms/histograms", run=".", tag="spread")
        assert (step, buckets[0][0], buckets[-1][1]) == (3, -1, 1)
        assert sum(count for _, _, count in buckets) == 10_001
        [[_, _, percentiles]] = board.get_json("distributions/distributions", run=".", tag="spread")
        for basis_points, value in percentiles:
            assert value == pytest.approx(basis_points / 5000 - 1, abs=0.005)
        assert board.get_json("histograms/histograms", run=".", tag="empty")[0][1] == 3

        def fetch_image(tag):
            query = board.get_json("images/images", run=".", tag=tag)[0]["query"]
            return Image.open(
                io.BytesIO(board.fetch("images/individualImage", blob_key=query.split("=", 1)[1]))
            )

        assert (fetch_image("grey").size, fetch_image("grey").tobytes()) == (
            (3, 2),
            bytes([0, 128, 255, 255, 0, 51]),
        )
        assert (
            fetch_image("colour").getpixel((1, 199))
            == fetch_image("encoded").getpixel((1, 199))
            == (0, 0, 77)
        )

        groups = board.get_json(
            "hparams/session_groups", request='{"sliceSize":9,"allowedStatuses":[0]}'
        )
        assert groups["sessionGroups"][0]["hparams"] == {
            "rate": 0.25,
            "layers": 3,
            "optimiser": "Adam",
            "dropout": True,
        }


COMMANDS = {"killed": "train", "killed_async": "train-async", "reference": "train"}
KILLED_RUNS = ["killed", "killed_async"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A reference run, and for each way to save, one that received SIGKILL at 200 random times."""
    root = tmp_path_factory.mktemp("runs")

    def kill_repeatedly(name):
        rng = random.Random(1)
        command = make_command("driver", COMMANDS[name], root / name, 10**9)
        for _ in range(200):
            with start_process(command, stderr=subprocess.PIPE) as process:
                time.sleep(rng.uniform(0, 0.08))
                process.kill()
                assert process.wait() == -signal.SIGKILL, process.stderr.read()
        return get_newest_step(root / name)

    with ThreadPoolExecutor() as pool:
        last_step = max(pool.map(kill_repeatedly, KILLED_RUNS)) // 100 * 100 + 200
    for name, command in COMMANDS.items():
        run_program("driver", command, root / name, last_step)  # It verifies the final weights.
    return root, last_step


@for_both_readers
def test_tensorboard_reads_each_point_once_after_200_kills(runs, load_fast):
    root, last_step = runs
    with start_tensorboard(root, load_fast) as board:
        for subdirectory, tag, end_step in [
            ("", "loss", last_step),
            ("", "mean", last_step),
            ("", "rare", last_step - (last_step - 7) % 30),
            ("/eval", "score", last_step),
        ]:
            reference = board.get_scalars(tag, end_step, run="reference" + subdirectory)
            for name in KILLED_RUNS:
                killed = board.get_scalars(tag, end_step, run=name + subdirectory)
                steps = [step for step, _ in killed]
                assert steps == sorted(set(steps))
                # Each process also writes the numbers of its first step.
                is_in_every_step = tag in {"loss", "mean"}
                assert set(reference) <= set(killed) if is_in_every_step else reference == killed
        assert len(board.get_json("text/text", run="killed", tag="description")) == 1
        assert "more than one" not in board.log.read_text()


@for_both_readers
def test_running_tensorboard_advances_after_restarts(tmp_path, load_fast):
    directory = tmp_path / "run"
    run_program("driver", "train", directory, 20)
    with start_tensorboard(directory, load_fast) as board:
        for last_step in [20, 24, 28, 32]:
            # Without its last checkpoint, the run rewinds the whole file that is being read.
            for path in directory.glob("ckpt-0000002[48].*"):
                path.unlink()
            run_program("driver", "train", directory, last_step)
            steps = [step for step, _ in board.get_scalars("loss", last_step)]
            assert steps == sorted(set(steps))


def test_pandas_reads_the_same_csv_after_the_kills(runs):
    root, last_step = runs
    assert (root / "killed/log.csv").read_bytes() == (root / "reference/log.csv").read_bytes()
    table = pandas.read_csv(root / "killed/log.csv", index_col="step")
    assert list(table.columns) == ["loss", "rare", '\'=é,"x"', "mean"]
    assert list(table["loss"].dropna().index) == list(range(4, last_step + 1, 4))
    assert list(table["rare"].dropna()) == list(range(7, last_step + 1, 30))


def test_best_checkpoint_is_the_same_after_the_kills(runs):
    root, _ = runs
    killed, reference = (
        re.search(r"(?m)^(\d+).* best ", run_program("runhook", "list", root / name).stdout)
        for name in ["killed", "reference"]
    )
    assert killed[1] == reference[1]


def test_trace_has_one_slice_per_step(tmp_path):
    run_program("driver", "train", tmp_path, 30)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "step functor" and event["dur"] >= 100 for event in events) == 30
