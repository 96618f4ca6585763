"""The package as pip gets it."""

import ast
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from runnel.v1 import runnel_pb2
from tests.support.server_process import ROOT


def without_json_names(file):
    for message in file.message_type:
        for field in message.field:
            field.ClearField("json_name")
    return file


def test_the_generated_messages_are_those_of_the_proto_file(tmp_path):
    protoc = ["protoc", "-I", ROOT / "proto", "-o", tmp_path / "set", "runnel/v1/runnel.proto"]
    subprocess.run(protoc, check=True)
    (current,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    generated = FileDescriptorProto.FromString(runnel_pb2.DESCRIPTOR.serialized_pb)
    assert without_json_names(generated) == without_json_names(current), "run generate.sh"


def test_the_wheel_is_typed_and_complete(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT / "client/python", check=True, capture_output=True)
    (wheel,) = tmp_path.glob("runnel_client-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"runnel/py.typed", "runnel/v1/runnel_pb2.pyi"} <= set(archive.namelist())
    command = [sys.executable, "-c", "import runnel; print(runnel.__file__)"]
    found = subprocess.check_output(command, env={"PYTHONPATH": wheel}, cwd=tmp_path, text=True)
    assert wheel.name in found


def test_the_modules_of_the_core_import_each_other_in_no_circle():
    """Imports that only a type checker follows count too."""
    imports = {}
    for path in (ROOT / "client/python/runnel/_core").glob("*.py"):
        nodes = [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)]
        imports[f"runnel._core.{path.stem}"] = {
            name for n in nodes for name in (n.module, *(f"{n.module}.{a.name}" for a in n.names))
        }
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("runnel._core.session") < order.index("runnel._core.router")
