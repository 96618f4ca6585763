"""A message names a setting as its reader would type it."""

import re
import subprocess

import onnx
import onnx.parser
import pytest

from tests.support.server_process import ROOT, RUNNEL

PORTS = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]


@pytest.fixture
def model(tmp_path):
    """Its one input is named like a flag."""
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> m (float[4] x) => (float[4] y) { y = Relu(x) }'
    )
    model.graph.input[0].name = model.graph.node[0].input[0] = "--state"
    onnx.save(model, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def refusal(*arguments):
    result = subprocess.run([RUNNEL, *arguments], capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    return result.stderr


def configured(model, settings=""):
    config = model.with_name("runnel.yaml")
    config.write_text(f"models:\n- path: m.onnx\n  {settings}")
    return ["serve", "--config", config, *PORTS]


@pytest.mark.parametrize(
    "flag, key, flag_says, key_says, rest",
    [
        ("--set=a=1", "set: {a: 1}", "--set", "`set`", "the model has no input 'a'; its inputs"),
        (
            "--frame=a=4:2",
            "frame: {a: '4:2'}",
            "--frame a=4:2",
            "`frame: a=4:2`",
            "no such input; the inputs",
        ),
    ],
)
def test_flags_for_the_command_and_keys_for_a_file(model, flag, key, flag_says, key_says, rest):
    for command in ["inspect", model], ["serve", model, *PORTS], configured(model):
        assert f"{flag_says}: {rest} are '--state'" in refusal(*command, flag)
    assert f"{key_says}: {rest} are '--state'" in refusal(*configured(model, key))


@pytest.mark.parametrize("folder", ["engine", "pipeline"])
def test_no_library_spells_a_flag(folder):
    flag = re.compile(r'"[^"\n]*(?<![\w-])--[a-z][^"\n]*"')
    sources = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cc")]
    code = {path: re.sub("//.*", "", path.read_text()) for path in sources}
    assert [(path, text) for path in sources for text in flag.findall(code[path])] == []
