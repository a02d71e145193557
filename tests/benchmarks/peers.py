"""Times the peers on the work of the C++ benchmarks. Usage: peers.py SCRATCH_DIR"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ignite.engine
import ignite.handlers
import numpy
import safetensors.torch
import tensorflow.compat.v1 as tf
import torch
import torch.distributed.checkpoint
from torch.utils.tensorboard import SummaryWriter

Action = Callable[[], object]
UNREACHED_STEP = 10**12


def report_time(name: str, action: Action, units: int = 1, prepare: Action = lambda: None) -> None:
    times = []
    for _ in range(9):
        prepare()
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) / units)
    best = min(times)
    scale, unit = (1e3, "ms") if best >= 1e-3 else (1e6, "us") if best >= 1e-6 else (1e9, "ns")
    print(f"{name:<60} {best * scale:6.4g} {unit}", flush=True)


def time_steps(scratch: Path) -> None:
    with tf.Graph().as_default():
        step = tf.assign_add(tf.train.get_or_create_global_step(), 1)
        loss = tf.cast(step, tf.float32)
        tf.summary.scalar("loss", loss)
        hooks = [
            tf.train.StopAtStepHook(last_step=UNREACHED_STEP),
            tf.train.NanTensorHook(loss),
            tf.train.LoggingTensorHook([loss], every_n_iter=UNREACHED_STEP),
        ]
        with tf.train.MonitoredTrainingSession(
            checkpoint_dir=str(scratch / "tf"),
            hooks=hooks,
            save_summaries_steps=UNREACHED_STEP,
            log_step_count_steps=UNREACHED_STEP,
        ) as session:
            report_time(
                "TensorFlow: fast path", lambda: [session.run(step) for _ in range(1000)], 1000
            )

    engine = ignite.engine.Engine(lambda _engine, _batch: 1.0)
    completed = ignite.engine.Events.ITERATION_COMPLETED
    engine.add_event_handler(completed, ignite.handlers.TerminateOnNan())
    for _ in range(4):
        engine.add_event_handler(completed(every=UNREACHED_STEP), lambda: None)
    report_time("Ignite: fast path", lambda: engine.run(range(5000), max_epochs=1), 5000)


def time_summaries(scratch: Path) -> None:
    writer = SummaryWriter(str(scratch / "torch"))

    def write_scalars() -> None:
        for step in range(2000):
            writer.add_scalar("train/loss", 0.5, step)
        writer.flush()

    values = torch.randn(10**6)
    report_time("PyTorch: a scalar, flush included", write_scalars, 2000)
    report_time(
        "PyTorch: histogram, each of a million floats",
        lambda: writer.add_histogram("h", values),
        10**6,
    )


def time_checkpoints(directory: Path, label: str, count: int, float_count: int) -> None:
    directory.mkdir()
    path = str(directory / "file")
    tensors = {f"layer_{i}/weights": torch.ones(float_count) for i in range(count)}

    def clear_directory() -> None:
        for file in directory.iterdir():
            file.unlink()
        os.sync()
        time.sleep(0.02 + count * float_count / 2.6e8)

    def time_peer(name: str, save: Action, restore: Action) -> None:
        def save_and_sync() -> None:
            save()
            for file in directory.iterdir():
                with file.open("rb") as opened:
                    os.fsync(opened.fileno())

        report_time(f"{name}: save, no fsync, {label}", save, prepare=clear_directory)
        report_time(f"{name}: save and fsync, {label}", save_and_sync, prepare=clear_directory)
        report_time(f"{name}: restore, {label}", restore)

    def assign_tensors(loaded: dict[str, torch.Tensor]) -> None:
        for name, tensor in tensors.items():
            tensor.copy_(loaded[name])

    plain = bytearray(b"x") * (4 * count * float_count)

    def read_raw_file() -> None:
        with open(path, "rb", buffering=0) as file:
            file.readinto(plain)

    time_peer("plain", lambda: Path(path).write_bytes(plain), read_raw_file)
    time_peer(
        "safetensors",
        lambda: safetensors.torch.save_file(tensors, path),
        lambda: assign_tensors(safetensors.torch.load_file(path)),
    )
    time_peer(
        "PyTorch", lambda: torch.save(tensors, path), lambda: assign_tensors(torch.load(path))
    )
    pending: list[Any] = []

    def finish_async_save() -> None:
        while pending:
            pending.pop().result()
        clear_directory()

    report_time(
        f"PyTorch: stall with async_save, {label}",
        lambda: pending.append(
            torch.distributed.checkpoint.async_save(tensors, checkpoint_id=directory)
        ),
        prepare=finish_async_save,
    )
    finish_async_save()
    with tf.Graph().as_default(), tf.Session() as session:
        initial = tf.placeholder(tf.float32, [float_count])
        saver = tf.train.Saver([tf.Variable(initial) for _ in range(count)], max_to_keep=None)
        session.run(tf.global_variables_initializer(), {initial: numpy.ones(float_count)})
        time_peer(
            "TensorFlow",
            lambda: saver.save(session, path, write_meta_graph=False),
            lambda: saver.restore(session, path),
        )


def main(scratch: Path) -> None:
    tf.disable_eager_execution()
    tf.logging.set_verbosity(tf.logging.ERROR)
    time_steps(scratch)
    time_summaries(scratch)
    time_checkpoints(scratch / "large", "512 MiB", 8, 16 << 20)
    time_checkpoints(scratch / "small", "2,500 x 3.6 kB", 2500, 900)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
