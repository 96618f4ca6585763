"""The commands say so when `--precision` would change nothing."""

import json
import shutil
import subprocess

import pytest

from tests.support.command import noise, runnel, save, write_gru
from tests.support.server_process import RUNNEL, serve

# Each shows a program a CPU that has AVX2 and no AVX-512.
EMULATORS = [["qemu-x86_64", "-cpu", "Haswell"], ["valgrind", "-q", "--tool=none"]]


def input_flag(folder):
    return f"--input=x={save(folder / 'x.npy', noise(3, 1, 1, 4))}"


def test_a_model_with_no_layer_to_narrow(tmp_path):
    model, file = write_gru(tmp_path / "gru.onnx"), input_flag(tmp_path)
    text = runnel("compare", model, file).stdout
    assert "int8 was not measured" in text and "bf16 was not measured" in text
    assert "no error" not in text and "%" not in text
    assert "runs in float32" in runnel("run", model, file, "--precision=int8").stderr
    assert not runnel("run", model, file).stderr
    with serve(model, "--precision=int8") as server:
        assert "gru: runs in float32" in server.log()


def test_a_cpu_with_avx2_alone_narrows_only_to_int8(tmp_path):
    emulator = next((command for command in EMULATORS if shutil.which(command[0])), None)
    if emulator is None or subprocess.run([*emulator, RUNNEL, "--version"]).returncode != 0:
        pytest.skip("no emulator runs this build")
    model = write_gru(tmp_path / "gru.onnx", hidden=128)
    command = [*emulator, RUNNEL, "compare", model, input_flag(tmp_path), "--json"]
    _, bf16, int8 = json.loads(subprocess.check_output(command))["precisions"]
    assert (bf16["not_narrowed"], bf16["outputs"]) == ("this CPU has no bf16 products", [])
    assert not int8.get("not_narrowed") and int8["outputs"]
