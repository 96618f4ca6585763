"""Builds with the image's compiler and libraries, allowing no warning, and tests that build."""

import os
import sys

import pytest

from tests.release.support import WORK, build, run, run_ctest
from tests.support.server_process import ROOT

LIBRARIES, BUILD = WORK / "libraries", WORK / "current"
ENVIRONMENT = ["micromamba", "run", "-p", LIBRARIES]


@pytest.fixture(scope="module", autouse=True)
def current_build():
    if not LIBRARIES.exists():
        packages = ["-f", ROOT / "deploy/image/environment.yml", "gmock", "gtest"]
        run("micromamba", "create", "-yq", "-p", LIBRARIES, *packages)
    options = [f"-DCMAKE_PREFIX_PATH={LIBRARIES}", "-DRUNNEL_UNITY=ON", "-DRUNNEL_WERROR=ON"]
    build(ROOT, BUILD, *options, within=ENVIRONMENT)


def test_the_cpp_tests_pass():
    run_ctest(BUILD, within=ENVIRONMENT)


def test_the_python_tests_pass():
    environment = os.environ | {"RUNNEL_BINARY": str(BUILD / "runnel")}
    # Those of the module compare its bits with a server's, which is here another build.
    pytest_ = [sys.executable, "-m", "pytest", "-q", "--ignore", "tests/python"]
    print(run(*pytest_, cwd=ROOT, env=environment))
