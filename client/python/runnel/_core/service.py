"""A client and its streams, with futures for all that waits on a stream."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future

from numpy.typing import ArrayLike

from runnel._core.codec import Codec, describe
from runnel._core.dial import Dialer, UnaryCaller
from runnel._core.journal import Journal
from runnel._core.router import Router
from runnel._core.session import Session, promise
from runnel.errors import ClosedError, InvalidArgumentError
from runnel.options import ConnectOptions, StreamOptions
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Chunk, Model, Result


class Handle:
    """An open stream. Only `outcome` waits."""

    def __init__(self, router: Router, session: Session, max_ahead: int) -> None:
        self.model = session.codec.model
        self._router = router
        self._session = session
        self._max_ahead = max_ahead

    def obstacle(self) -> Future[list[Result]] | None:
        """The answer to wait for before sending more, if there is one."""
        with self._router.lock:
            answers = self._session.answers
            return answers[0] if len(answers) >= self._max_ahead else None

    def submit(self, chunk: Chunk) -> Future[list[Result]]:
        command = pb.Command()
        command.chunk.SetInParent()
        self._session.codec.write_chunk(chunk, command.chunk)
        return self._add(command)

    def reset(self, initial_state: Mapping[str, ArrayLike] | None) -> Future[list[Result]]:
        state = self._session.codec.state(initial_state or {})
        return self._add(pb.Command(reset=pb.Reset(initial_state=state)))

    def checkpoint(self) -> Future[bytes]:
        future: Future[bytes] = promise()
        with self._router.changing():
            self._check_open()
            self._session.journal.request_checkpoint()
            self._session.checkpoints.append(future)
            self._router.push(self._session)
        return future

    def close(self, pad: bool, inputs: Mapping[str, ArrayLike] | None) -> Future[list[Result]]:
        held = pb.Chunk()
        self._session.codec.write_chunk(inputs or {}, held)
        with self._router.changing():
            if self._session.ending is None:
                self._session.journal.request_close(pb.Close(pad=pad, inputs=held.inputs))
                self._router.push(self._session)
        return self._session.closed

    def recover(self) -> None:
        with self._router.lock:
            self._session.journal.halt = None

    def outcome(self, answer: Future[list[Result]]) -> list[Result]:
        """Waits for the answer. A caller to whom it raises knows of the gap, and may go on."""
        if answer.exception() is not None:
            self.recover()
        return answer.result()

    def abandon(self) -> None:
        with self._router.changing():
            self._router.end(self._session, None)

    def _add(self, command: pb.Command) -> Future[list[Result]]:
        future: Future[list[Result]] = promise()
        with self._router.changing():
            self._check_open()
            if halt := self._session.journal.halt:
                future.set_exception(halt)
                return future
            self._session.journal.add(command)
            self._session.answers.append(future)
            self._router.push(self._session)
        return future

    def _check_open(self) -> None:
        if self._session.ending is not None:
            raise self._session.ending
        if self._session.journal.closing:
            raise ClosedError("the stream is closed")


class Service:
    """Every call waits for a server. Safe to use from any thread."""

    def __init__(self, addresses: str | Sequence[str], options: ConnectOptions) -> None:
        names = addresses.split(",") if isinstance(addresses, str) else addresses
        dialer = Dialer([name.strip() for name in names], **options)
        self._unary = UnaryCaller(dialer)
        self.models()
        self._router = Router(dialer)

    @property
    def resumes(self) -> int:
        return self._router.resumes

    def models(self) -> list[Model]:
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
        codec = Codec(self._fetch(model, options.get("version")), options.get("encoding"))
        opening = pb.Open(
            model=model,
            version=options.get("version"),
            initial_state=codec.state(options.get("initial_state") or {}),
            seed=options.get("seed"),
            checkpoint=options.get("checkpoint"),
            resumable=interval > 0,
            sample_rate=options.get("sample_rate"),
            channels=options.get("channels"),
        )
        session = Session(Journal(opening, interval), codec)
        try:
            with self._router.changing():
                self._router.admit(session)
            # A checkpoint, or a rollout, may give another version than the one described.
            if (version := session.opened.result()) != codec.model.version:
                session.codec = Codec(self._fetch(model, version), options.get("encoding"))
        except BaseException:
            Handle(self._router, session, max_ahead).abandon()
            raise
        return Handle(self._router, session, max_ahead)

    def close(self) -> None:
        self._router.close()
        self._unary.close()

    def _fetch(self, model: str, version: int | None) -> pb.Model:
        if self._router.closed:
            raise ClosedError("the client is closed")
        request = pb.DescribeModelRequest(model=model, version=version)
        return self._unary.call("DescribeModel", request, pb.DescribeModelResponse).model
