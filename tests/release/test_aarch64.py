"""Cross-compiles the engine alone, and runs its tests under qemu-user."""

import re

from tests.release.support import JOBS, WORK, run
from tests.support.server_process import ROOT

LIBRARIES = "stdc++-12 absl gmock hwy onnx openblas protobuf xxhash"


def test_the_engine_passes_on_aarch64():
    sysroot, build = WORK / "arm64", WORK / "aarch64"
    if not sysroot.exists():
        packages = [f"lib{name}-dev" for name in LIBRARIES.split()] + ["nlohmann-json3-dev"]
        options = ["--variant=extract", "--arch=arm64", "--include=" + ",".join(packages)]
        run("mmdebstrap", *options, "bookworm", sysroot)
    target = [f"--toolchain={ROOT}/cmake/Aarch64.cmake", f"-DCMAKE_SYSROOT={sysroot}"]
    run("cmake", "-S", ROOT, "-B", build, "-GNinja", "-DRUNNEL_SERVICE=OFF", *target)
    run("cmake", "--build", build, "--parallel", JOBS)
    report = run("ctest", "--test-dir", build, "-j", JOBS, "--output-on-failure")
    assert re.search(r"0 tests failed out of [1-9]", report)
