"""Becomes the `runnel` command that the engine's wheel holds, wherever pip has put that."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("runnel_engine.bin") / "runnel", sys.argv)
