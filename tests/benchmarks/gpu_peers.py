"""Times Orbax and PyTorch on the state of gpu.cpp. Usage: gpu_peers.py SCRATCH_DIR"""

import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint
import torch
import torch.distributed.checkpoint

WIDTH = 1024
ROW_COUNTS = [3 * WIDTH, WIDTH, 4 * WIDTH, 4 * WIDTH, 1, 1, 1, 1, 1] * 3 * 24
SHAPES = {f"tensor_{i}": (row_count, WIDTH) for i, row_count in enumerate(ROW_COUNTS)}
TRIAL_COUNT = 3


def time_peer(
    name: str, path: Path, start_save: Callable[[], Callable[[], Any]], restore: Callable[[], Any]
) -> None:
    """`start_save` returns a function that waits for the save."""
    times: dict[str, list[float]] = {"stall": [], "until durable": [], "resume": []}
    for _ in range(TRIAL_COUNT):
        shutil.rmtree(path, ignore_errors=True)
        os.sync()
        start = time.perf_counter()
        wait_for_save = start_save()
        times["stall"].append(time.perf_counter() - start)
        wait_for_save()
        os.sync()
        times["until durable"].append(time.perf_counter() - start)
        start = time.perf_counter()
        restore()
        times["resume"].append(time.perf_counter() - start)
    shutil.rmtree(path)
    for row, seconds in times.items():
        print(f"{f'{name}: {row}':<60} {min(seconds) * 1e3:6.0f} ms", flush=True)


def time_pytorch(path: Path) -> None:
    tensors = {name: torch.randn(shape, device="cuda") for name, shape in SHAPES.items()}
    checkpoint = torch.distributed.checkpoint
    # This reuses pinned memory, which is PyTorch's fastest way.
    writer = checkpoint.FileSystemWriter(path, cache_staged_state_dict=True)

    def restore() -> None:
        checkpoint.load(tensors, checkpoint_id=path)
        torch.cuda.synchronize()

    time_peer(
        "PyTorch",
        path,
        lambda: checkpoint.async_save(tensors, storage_writer=writer).result,
        restore,
    )


def time_orbax(path: Path) -> None:
    checkpointer = orbax.checkpoint.StandardCheckpointer()
    key = jax.random.key(0)
    arrays = {name: jax.random.normal(key, shape) for name, shape in SHAPES.items()}

    def start_save() -> Any:
        checkpointer.save(path, arrays)
        return checkpointer.wait_until_finished

    def restore() -> None:
        # The result replaces the arrays, since JAX keeps the host copy of one that it has saved.
        arrays.update(jax.block_until_ready(checkpointer.restore(path, arrays)))

    time_peer("Orbax", path, start_save, restore)


if __name__ == "__main__":
    time_pytorch(Path(sys.argv[1]).resolve() / "pytorch")
    time_orbax(Path(sys.argv[1]).resolve() / "orbax")
