import os

import pytest
import safetensors.numpy
import safetensors.torch
import torch
import transformers

from conftest import run_program

TYPES = {
    "BOOL": torch.bool,
    "U8": torch.uint8,
    "I8": torch.int8,
    "U16": torch.uint16,
    "I16": torch.int16,
    "U32": torch.uint32,
    "I32": torch.int32,
    "U64": torch.uint64,
    "I64": torch.int64,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F32": torch.float32,
    "F64": torch.float64,
}


def create_expected_tensors():
    cube = torch.zeros(2, 3, 4)
    cube[1, 0, 2] = 5
    tensors = {
        "cube": cube,
        'nombre "é"': torch.tensor(2.5, dtype=torch.float64),
        "empty": torch.zeros(0),
        "group/odd": torch.tensor(True),
        "group/unaligned": torch.tensor([1, 2], dtype=torch.float64),
    }
    for name, dtype in TYPES.items():
        values = [[0, 1, 0], [1, 0, 1]] if name == "BOOL" else [[0, 1, 2], [10, 11, 12]]
        for layout in ["columns", "rows", "block"]:
            tensors[f"{name}/{layout}"] = torch.tensor(values).to(dtype)
    return tensors


def describe_tensors(tensors):
    return {name: (t.dtype, t.shape, t.tolist()) for name, t in tensors.items()}


def test_python_reads_every_type_and_layout(tmp_path):
    run_program("driver", "write-tensors", tmp_path / "file")
    assert describe_tensors(safetensors.torch.load_file(tmp_path / "file")) == describe_tensors(
        create_expected_tensors()
    )


@pytest.mark.parametrize("metadata", [None, {"format": "pt"}])
def test_runhook_reads_every_type_from_python(tmp_path, metadata):
    tensors = create_expected_tensors() | {
        "untracked": torch.zeros(3).to(torch.float8_e4m3fn),
        "F64/rows": create_expected_tensors()["BF16/rows"],
        "F32/block": create_expected_tensors()["F16/rows"],
    }
    safetensors.torch.save_file(tensors, tmp_path / "file", metadata)
    run_program("driver", "read-tensors", tmp_path / "file")
    assert "no checksums" in run_program("runhook", "verify", tmp_path / "file").stdout


def test_numpy_reads_session_checkpoint(tmp_path):
    run_program("quickstart", cwd=tmp_path)
    weights = safetensors.numpy.load_file(tmp_path / "runs/first/ckpt-00001000.safetensors")[
        "weights"
    ]
    assert weights.tolist() == pytest.approx([1] * 8, abs=1e-3)


def test_python_opens_each_file_of_nested_containers(tmp_path):
    run_program(
        "runhook_tests",
        "--gtest_filter=ContainerTest.NestedContainersRoundTrip",
        env={**os.environ, "RUNHOOK_TEST_OUTPUT": str(tmp_path)},
    )
    files = [safetensors.numpy.load_file(path) for path in tmp_path.iterdir()]
    assert len(files) == 80
    for tensors in files:
        basis = tensors.get("state/0/basis")
        if basis is not None:
            assert basis[:, 0, 1].tolist() == tensors["state/0/x"].tolist()
    assert sum(len(tensors.get("state/0/x", [])) for tensors in files) > 50


def test_transformers_loads_the_export_of_its_sharded_model(tmp_path):
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=8,
        intermediate_size=12,
        num_hidden_layers=2,
        num_attention_heads=2,
        tie_word_embeddings=True,
    )
    model = transformers.LlamaForCausalLM(config).to(torch.bfloat16)
    model.save_pretrained(tmp_path / "sharded", max_shard_size="1KB")
    assert len(list(tmp_path.glob("sharded/*.safetensors"))) > 2

    exported = tmp_path / "exported"
    run_program(
        "driver",
        "export",
        tmp_path / "sharded",
        exported / "model.safetensors",
        *model.state_dict(),
    )
    config.save_pretrained(exported)
    loaded = transformers.LlamaForCausalLM.from_pretrained(
        exported, dtype=torch.float32, local_files_only=True
    )
    torch.testing.assert_close(loaded.state_dict(), model.float().state_dict(), rtol=0, atol=0)
