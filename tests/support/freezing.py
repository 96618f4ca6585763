import os
import signal
import subprocess


def freeze(process: subprocess.Popen[str] | subprocess.Popen[bytes]) -> None:
    """Returns once every thread has stopped. Until then, one of them may still answer."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
