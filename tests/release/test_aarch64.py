"""Cross-compiles the engine alone, and runs its tests under qemu-user."""

from tests.release.support import WORK, build, run, run_ctest
from tests.support.server_process import ROOT

LIBRARIES = "stdc++-12 absl gmock hwy onnx openblas protobuf xxhash yaml-cpp"


def test_the_engine_passes_on_aarch64():
    sysroot, folder = WORK / "arm64", WORK / "aarch64"
    if not sysroot.exists():
        packages = [f"lib{name}-dev" for name in LIBRARIES.split()] + ["nlohmann-json3-dev"]
        options = ["--variant=extract", "--arch=arm64", "--include=" + ",".join(packages)]
        run("mmdebstrap", *options, "bookworm", sysroot)
    target = [f"--toolchain={ROOT}/cmake/Aarch64.cmake", f"-DCMAKE_SYSROOT={sysroot}"]
    build(ROOT, folder, "-DRUNNEL_SERVICE=OFF", "-DRUNNEL_UNITY=ON", *target)
    run_ctest(folder)
