"""A client and its streams, with futures for all that waits on a stream."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from copy import copy
from functools import partial

from numpy.typing import ArrayLike

from runnel._core import fork
from runnel._core.codec import check_encoding, codec_for, describe
from runnel._core.dial import Dialer
from runnel._core.journal import Journal
from runnel._core.promise import Promise
from runnel._core.router import Router
from runnel._core.session import Answer, Session, Terms
from runnel._core.unary import UnaryCaller
from runnel.errors import (
    ClosedError,
    DeadlineExceededError,
    ForkError,
    InvalidArgumentError,
    RunnelError,
)
from runnel.options import ConnectOptions, StreamOptions
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Chunk, Model, Result


class Handle:
    """An open stream. Only `outcome` waits. It keeps its client alive, as its futures keep it."""

    def __init__(self, service: "Service", session: Session, max_ahead: int) -> None:
        self._service = service
        self._router = service.router
        self._session = session
        self._max_ahead = max_ahead
        self._timeout = session.terms.chunk_timeout
        self._unanswered: deque[Answer] = deque()
        self._closing = False
        # Whether a checkpoint has been asked for since the last chunk.
        self._saved = False

    def __del__(self) -> None:
        self._router.abandon(self._session)

    @property
    def model(self) -> Model:
        return self._session.codec.model

    def obstacle(self) -> Future[list[Result]] | None:
        """The answer to wait for before sending more, if there is one."""
        unanswered = self._unanswered
        while unanswered and unanswered[0].done():
            unanswered.popleft()
        return unanswered[0] if len(unanswered) >= self._max_ahead else None

    def submit(self, chunk: Chunk) -> Future[list[Result]]:
        command = pb.Command()
        command.chunk.SetInParent()
        self._session.codec.write_chunk(chunk, command.chunk)
        return self._add(command)

    def reset(self, initial_state: Mapping[str, ArrayLike] | None) -> Future[list[Result]]:
        state = self._session.codec.state(initial_state or {})
        return self._add(pb.Command(reset=pb.Reset(initial_state=state)))

    def checkpoint(self) -> Future[bytes]:
        self._check_open()
        self._saved = True
        checkpoint: Promise[bytes] = Promise(self)
        self._router.order(self._session, partial(self._session.request_checkpoint, checkpoint))
        self._check_open()
        return checkpoint

    def close(
        self, pad: bool | None, inputs: Mapping[str, ArrayLike] | None
    ) -> Future[list[Result]]:
        session, held = self._session, pb.Chunk()
        if pad is None:
            pad = bool(self.model.stages) and not self._saved
        session.codec.write_chunk(inputs or {}, held)
        close = pb.Command(close=pb.Close(pad=pad, inputs=held.inputs))
        session.journal.check_size(close)
        if session.ending is None:
            self._router.order(session, partial(session.request_close, close))
        self._closing = True
        return session.closed

    def recover(self) -> None:
        if self._session.ending is None:
            self._router.order(self._session, self._session.recover)

    def outcome(self, answer: Future[list[Result]]) -> list[Result]:
        """Waits for the answer. A caller to whom it raises knows of the gap, and may go on."""
        try:
            return answer.result()
        except RunnelError as error:
            if not isinstance(error, DeadlineExceededError):
                self.recover()
            raise

    def abandon(self) -> None:
        self._closing = True
        self._router.abandon(self._session)

    def _add(self, command: pb.Command) -> Answer:
        session = self._session
        self._check_open()
        size = session.journal.check_size(command)
        answer: Answer = Promise(self)
        deadline = time.monotonic() + self._timeout if self._timeout else 0
        session.orders.append((command, size, answer, deadline))
        session.wake(session)
        # A stream that has ended meanwhile may never look at its orders again.
        if session.ending is not None:
            raise copy(session.ending)
        self._unanswered.append(answer)
        self._saved = False
        return answer

    def _check_open(self) -> None:
        if self._session.ending is not None:
            raise copy(self._session.ending)
        if self._closing:
            raise ClosedError("the stream is closed")


class Service:
    """Every call waits for a server. Safe to use from any thread."""

    def __init__(self, addresses: str | Sequence[str], options: ConnectOptions) -> None:
        names = addresses.split(",") if isinstance(addresses, str) else addresses
        dialer = Dialer([name.strip() for name in names], **options)
        self._unary = UnaryCaller(dialer)
        self.router = Router(dialer)
        fork.register(self.router, self._unary)
        try:
            self.models()
            self.router.start()
        except BaseException:
            self.router.stop()
            raise

    def __del__(self) -> None:
        # The threads refer only to the router. There is none if the options were wrong.
        if hasattr(self, "router"):
            self.router.stop()

    @property
    def resumes(self) -> int:
        return self.router.resumes

    def models(self) -> list[Model]:
        self._check_open()
        response = self._unary.call("ListModels", pb.ListModelsRequest(), pb.ListModelsResponse)
        return [describe(model) for model in response.models]

    def describe(self, model: str, version: int | None) -> Model:
        return describe(self._fetch(model, version))

    def open(self, model: str, options: StreamOptions) -> Handle:
        if unknown := options.keys() - StreamOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword arguments {sorted(unknown)}")
        interval = options.get("checkpoint_interval", 32)
        max_ahead = options.get("max_ahead", 128)
        if interval < 0 or max_ahead < 1:
            raise InvalidArgumentError(
                "max_ahead must be above 0, and checkpoint_interval cannot be below 0"
            )
        timeout, encoding = options.get("chunk_timeout"), options.get("encoding")
        if timeout is not None and not timeout > 0:
            raise InvalidArgumentError("chunk_timeout must be above 0")
        check_encoding(encoding)
        self._check_open()
        state = []
        if initial_state := options.get("initial_state"):
            state = codec_for(self._fetch(model, options.get("version")), None).state(initial_state)
        opening = pb.Open(
            model=model,
            version=options.get("version"),
            initial_state=state,
            seed=options.get("seed"),
            checkpoint=options.get("checkpoint"),
            resumable=interval > 0,
            wants_notice=True,
            sample_rate=options.get("sample_rate"),
            channels=options.get("channels"),
        )
        terms = Terms(
            model, encoding, options.get("allow_restart", True), timeout, opening.channels
        )
        session = self.router.new_session(Journal(opening, interval), terms)
        handle = Handle(self, session, max_ahead)
        try:
            self.router.admit(session)
            session.opened.result()
        except BaseException:
            handle.abandon()
            raise
        return handle

    def close(self) -> None:
        if not isinstance(self.router.ending, ForkError):
            self.router.stop()
            self.router.join()
            self._unary.close()

    def _check_open(self) -> None:
        if self.router.ending is not None:
            raise copy(self.router.ending)

    def _fetch(self, model: str, version: int | None) -> pb.Model:
        self._check_open()
        request = pb.DescribeModelRequest(model=model, version=version)
        return self._unary.call("DescribeModel", request, pb.DescribeModelResponse).model
