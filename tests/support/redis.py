"""A real Redis on a free loopback port, and an address that can move from one to another."""

import select
import signal
import socket
import socketserver
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tests.support.freezing import freeze
from tests.support.server_process import eventually

PASSWORD = "p@ss/word"


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


def url_of(port: str | int) -> str:
    return f"redis://:p%40ss%2Fword@127.0.0.1:{port}/3"


class Redis:
    def __init__(self, folder: Path, *flags: str | Path) -> None:
        self.port = free_port()
        self.url = url_of(self.port)
        self._flags: list[str | Path] = [
            "--dir",
            folder,
            "--dbfilename",
            f"{self.port}.rdb",
            *flags,
        ]
        self.start()

    def start(self) -> None:
        flags: list[str | Path] = ["--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        flags += ["--requirepass", PASSWORD, "--masterauth", PASSWORD]
        flags += ["--repl-diskless-sync-delay", "0", *self._flags]
        self.process = subprocess.Popen(["redis-server", *flags], stdout=subprocess.DEVNULL)
        eventually(lambda: self.run("ping") == "PONG")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def run(self, *words: str, last: bytes | None = None) -> str:
        """`last` is a final argument, in bytes."""
        command = ["redis-cli", "-p", self.port, "-a", PASSWORD, "-n", "3"]
        command += ["-x"] if last is not None else []
        done = subprocess.run([*command, *words], input=last, capture_output=True)
        return done.stdout.decode(errors="replace").strip()

    def info(self, field: str) -> str:
        lines = self.run("info", "everything").splitlines()
        return next((line.split(":", 1)[1] for line in lines if line.startswith(field + ":")), "")

    def follow(self, primary: "Redis") -> None:
        self.run("replicaof", "127.0.0.1", primary.port)
        eventually(lambda: self.info("master_link_status") == "up")

    def fail_over(self, replica: "Redis") -> None:
        """As planned: writes pause until the replica has caught up, and then the two swap roles."""
        eventually(lambda: self.run("failover", "to", "127.0.0.1", replica.port) == "OK")
        eventually(lambda: replica.info("role") == "master")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        freeze(self.process)
        yield
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self) -> "Redis":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Relay(socketserver.ThreadingTCPServer):
    """Leads new connections to `redis`, and leaves old ones where they are, as a name in DNS does.

    Once `lose_reply_to` is set, drops the connection that next sends it, after Redis has answered.
    """

    daemon_threads = True

    def __init__(self, redis: Redis, lose_reply_to: bytes | None = None) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.redis = redis
        self.lose_reply_to = lose_reply_to
        self.url = url_of(self.server_address[1])
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def finish_request(self, near: Any, client_address: Any) -> None:
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", int(self.redis.port))) as far,
        ):
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                (far if source is near else near).sendall(data)
                if source is near and self.lose_reply_to and self.lose_reply_to in data:
                    self.lose_reply_to = None
                    far.recv(1 << 16)
                    return

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
