import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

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

for_each_rank_count = pytest.mark.parametrize("rank_count", [2, 3, 4])


def make_mpirun_command(rank_count, *arguments):
    settings = {
        "btl": "self,vader",
        "pml": "ob1",
        "oob_tcp_if_include": "lo",
        "mpi_yield_when_idle": 1,
        "odls_base_sigkill_timeout": 0,
    }
    flags = [flag for setting in settings.items() for flag in ("--mca", *setting)]
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    return [
        "mpirun",
        *as_root,
        *flags,
        "--timeout",
        120,
        "--oversubscribe",
        "-n",
        rank_count,
        *make_command(*arguments),
    ]


def run_driver(rank_count, directory, *arguments):
    """Runs mpi_driver and returns the result of each rank."""
    run_command(make_mpirun_command(rank_count, "mpi_driver", directory, *arguments))
    return [Path(f"{directory}.{rank}").read_text() for rank in range(rank_count)]


def run_scenario(rank_count, directory, *arguments):
    """Runs mpi_driver and returns its result, which must be equal on every rank."""
    texts = run_driver(rank_count, directory, *arguments)
    [result] = {re.sub(r"^on rank \d: ", "", text) for text in texts}
    return result


def run_aborted_job(directory, scenario):
    """Runs mpi_driver on two ranks, expects MPI_Abort, and returns the standard error."""
    command = list(map(str, make_mpirun_command(2, "mpi_driver", directory, scenario)))
    result = subprocess.run(command, capture_output=True, text=True, timeout=400, check=False)
    # Open MPI 4's mpirun can crash in its own shutdown if another rank is in MPI_Finalize.
    assert result.returncode == 1 or "PMIx_server_finalize" in result.stderr, result.stderr
    return result.stderr


@for_each_rank_count
@pytest.mark.parametrize(
    ("scenario", "expected_result", "expected_steps"),
    [
        ("stop", "requested at 13 after 13", [0, 10, 13]),
        ("signal", "preempted at 13 after 13", [0, 10, 13]),
        ("nan", "NonFiniteError after 13", [0, 10]),
        ("nan_stop", "diverged at 13 after 13", [0, 10]),
        ("before_error", "bad hook after 13", [0, 10]),
        ("after_error", "bad hook after 13", [0, 10]),
        ("abort", "finished at 33 after 36", [20, 30, 33]),
        ("best", "finished at 33 after 33", [13, 20, 30, 33]),
    ],
)
def test_event_on_one_rank_reaches_all_at_the_same_step(
    tmp_path, rank_count, scenario, expected_result, expected_steps
):
    assert run_scenario(rank_count, tmp_path / "run", scenario) == expected_result
    assert list_saved_steps(tmp_path / "run") == expected_steps
    assert len(list(tmp_path.glob("run/*.rank-*"))) == rank_count * len(expected_steps)


@pytest.mark.parametrize(
    ("scenario", "expected_result"),
    [
        ("none", "finished at 33 after 33"),
        ("stop", "requested at 13 after 13"),
        ("timed", "finished at 33 after 33"),
        ("before_error", "bad hook after 13"),
    ],
)
def test_agree_every_does_not_skip_steps_with_due_hooks(tmp_path, scenario, expected_result):
    assert run_scenario(3, tmp_path / "run", scenario, 8) == expected_result


@pytest.mark.parametrize(
    ("scenario", "agree_every", "expected_result", "expected_steps"),
    [
        ("best", 1, "finished at 33 after 33", [13, 20, 30, 33]),
        ("signal", 8, "preempted at 13 after 13", [0, 10, 13]),
        ("abort", 1, "finished at 33 after 36", [20, 30, 33]),
    ],
)
def test_async_save_commits_and_mirrors_every_rank(
    tmp_path, scenario, agree_every, expected_result, expected_steps
):
    directory = tmp_path / "run"
    assert run_scenario(3, directory, scenario, agree_every, "async") == expected_result
    assert list_saved_steps(directory) == expected_steps
    shutil.rmtree(directory)
    remaining_count = 33 - expected_steps[-1]
    assert run_scenario(3, directory, "none") == f"finished at 33 after {remaining_count}"


@pytest.mark.parametrize("scenario", ["functor_error", "exit_loop", "loop_break_before_collective"])
def test_rank_that_skips_user_collective_aborts_the_job(tmp_path, scenario):
    assert "rank 1 is aborting the job" in run_aborted_job(tmp_path / "run", scenario)


@pytest.mark.parametrize(
    ("scenario", "expected_result"),
    [("slow_close", "requested at 13 after 13"), ("slow_hook", "finished at 33 after 36")],
)
def test_chief_that_is_slower_than_grace_is_not_a_failure(tmp_path, scenario, expected_result):
    assert run_scenario(3, tmp_path / "run", scenario) == expected_result


def test_deadlock_outside_a_step_aborts_the_job_after_the_timeout(tmp_path):
    errors = run_aborted_job(tmp_path / "run", "deadlock_before_close")
    assert re.search("rank 1 is still waiting.*rank 1 is aborting the job", errors, re.DOTALL)


def test_rank_that_never_closes_aborts_the_job_after_grace(tmp_path):
    errors = run_aborted_job(tmp_path / "run", "error_after_loop")
    assert re.search("aborting the job.* in 2 s", errors)


def test_restart_continues_after_an_interruption_between_steps(tmp_path):
    assert run_scenario(2, tmp_path / "run", "preempt_then_close") == "preempted at 13 after 13"
    assert run_scenario(2, tmp_path / "run", "none") == "finished at 33 after 20"


def test_restart_repeats_the_stop_of_a_rank_that_has_not_closed(tmp_path):
    directory = tmp_path / "run"
    run_command(make_mpirun_command(3, "mpi_driver", directory, "stop_then_end_error"))
    assert run_scenario(3, directory, "none") == "requested at 13 after 0"
    assert run_scenario(3, directory, "none") == "finished at 33 after 20"


@pytest.mark.parametrize(
    ("launcher", "signal_number"),
    [
        ([], signal.SIGUSR1),
        ([SOURCE / "examples/forward_signals.sh"], signal.SIGTERM),
        ([SOURCE / "examples/forward_signals.sh"], signal.SIGINT),
    ],
)
def test_signal_to_the_launcher_ends_as_preempted(tmp_path, launcher, signal_number):
    directory = tmp_path / "run"
    command = [*launcher, *make_mpirun_command(2, "data_parallel", directory, 10**6)]
    with start_process(command, stderr=subprocess.PIPE, start_new_session=True) as job:
        wait_until(lambda: get_newest_step(directory) > 0)
        # A terminal sends SIGINT to the whole process group.
        (os.killpg if signal_number == signal.SIGINT else os.kill)(job.pid, signal_number)
        errors = job.stderr.read()
        assert job.wait() == 75, errors


def test_range_for_loop_runs_to_the_last_step(tmp_path):
    assert run_scenario(2, tmp_path / "run", "loop") == "finished at 33 after 33"
    assert list_saved_steps(tmp_path / "run") == [20, 30, 33]


@pytest.mark.parametrize(
    ("scenario", "break_count"), [("loop_break_one", 1), ("loop_break_all", 3)]
)
def test_break_ends_the_job_without_committing_the_step(tmp_path, scenario, break_count):
    directory = tmp_path / "run"
    # A rank that is still in the loop receives the failure as an exception.
    error = (
        "on rank 2: the loop was left during step 13, by a break, a return or an exception after 13"
    )
    outcome = "failed at 12 with values of another step after 13"
    assert (
        run_driver(3, directory, scenario) == [error] * (3 - break_count) + [outcome] * break_count
    )
    assert list_saved_steps(directory) == [0, 10]
    assert run_scenario(3, directory, "loop") == "finished at 33 after 23"


@for_each_rank_count
def test_skewed_clocks_and_a_missing_rank_file(tmp_path, rank_count):
    directory = tmp_path / "run"
    assert run_scenario(rank_count, directory, "timed") == "finished at 33 after 33"
    period = 24 // rank_count  # The fastest clock triggers the save.
    previous_step = 32 // period * period
    assert list_saved_steps(directory)[-2:] == [previous_step, 33]

    shutil.rmtree(tmp_path / "run-mirror")
    (directory / "ckpt-00000033.rank-1.safetensors").unlink()
    assert (
        "rank-1.safetensors is missing"
        in run_program("runhook", "verify", directory, exit_code=1).stdout
    )
    assert (
        run_scenario(rank_count, directory, "timed") == f"finished at 33 after {33 - previous_step}"
    )
    shutil.rmtree(directory)
    assert run_scenario(rank_count, directory, "timed") == "finished at 33 after 0"


def test_only_replicated_state_resumes_with_another_rank_count(tmp_path):
    for rank_count, step_count in [(2, 33), (3, 0), (1, 0)]:
        assert (
            run_scenario(rank_count, tmp_path / "replicated", "replicated")
            == f"finished at 33 after {step_count}"
        )
    run_scenario(2, tmp_path / "per_rank", "none")
    assert "per-rank state for 2 rank(s), and this job has 3" in run_scenario(
        3, tmp_path / "per_rank", "none"
    )


def test_replicas_that_differ_are_not_saved(tmp_path):
    assert '"weight" differs between rank 2 and the chief' in run_scenario(
        3, tmp_path / "run", "replica_mismatch"
    )
    assert list_saved_steps(tmp_path / "run") == [0, 10]


def test_evaluation_that_fails_on_one_rank_is_completed_after_the_restart(tmp_path):
    directory = tmp_path / "run"
    assert run_scenario(4, directory, "evaluation_error") == "bad evaluation after 13"
    assert list_saved_steps(directory) == [0, 10, 13]
    log = run_command(make_mpirun_command(4, "mpi_driver", directory, "evaluation", 8)).stderr
    assert "step 20: mean = 2.33333" in log  # (1 + 4 + 9) / (1 + 2 + 3), without the chief.
    assert "step 33: eval/score = 20" in log
    assert list_saved_steps(directory) == [13, 20, 30, 33]


def test_only_the_chief_logs_the_mean(tmp_path):
    log = run_command(make_mpirun_command(4, "mpi_driver", tmp_path / "run", "none")).stderr
    assert [line for line in log.splitlines() if line.startswith("step")] == [
        f"step {step}: loss = 1.5" for step in [1, 10, 20, 30, 33]
    ]


@for_each_rank_count
def test_digest_is_unchanged_by_sigterm_and_sigkill(tmp_path, rank_count):
    reference = run_command(
        make_mpirun_command(rank_count, "data_parallel", tmp_path / "reference", 1500)
    ).stdout
    assert "weights digest" in reference
    directory = tmp_path / "run"
    rng = random.Random(rank_count)
    for signal_number in [signal.SIGTERM, signal.SIGKILL, signal.SIGKILL, signal.SIGKILL]:
        start_step = get_newest_step(directory)
        with start_process(
            make_mpirun_command(rank_count, "data_parallel", directory, 10**6),
            stderr=subprocess.DEVNULL,
        ) as job:
            wait_until(lambda start_step=start_step: get_newest_step(directory) > start_step)
            children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
            time.sleep(rng.uniform(0, 0.1))
            os.kill(int(rng.choice(children)), signal_number)
            assert job.wait() == (75 if signal_number == signal.SIGTERM else 128 + signal_number)
    assert (
        run_command(make_mpirun_command(rank_count, "data_parallel", directory, 1500)).stdout
        == reference
    )


def test_sharded_run_has_the_same_digest_on_changing_rank_counts(tmp_path):
    def train(rank_count, name, last_step):
        command = make_mpirun_command(rank_count, "model_parallel", tmp_path / name, last_step)
        return run_command(command).stdout

    for rank_count, last_step in [(4, 10), (3, 20), (8, 30)]:
        train(rank_count, "run", last_step)
    assert train(1, "run", 40) == train(2, "reference", 40)
    assert list_saved_steps(tmp_path / "run") == [0, 10, 20, 30, 40]
