#!/usr/bin/env bash
# Writes the Python messages again after a change to runnel.proto. They are committed so that pip
# needs no compiler. Debian's protoc writes code that every protobuf from 4.21 on can load.
set -euo pipefail
cd "$(dirname "$0")/../.."
protoc -I proto --python_out client/python runnel/v1/runnel.proto
.venv/bin/python -m grpc_tools.protoc -I proto --pyi_out client/python runnel/v1/runnel.proto
