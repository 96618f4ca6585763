"""The blocking client, and the stream that it and a loaded model open."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, NDArray

from runnel._core.handle import Handle
from runnel._core.promise import Promise
from runnel._core.service import Service
from runnel.errors import InvalidArgumentError
from runnel.keyed import Keyed
from runnel.options import ConnectOptions, KeyedOptions, StreamFilter, StreamOptions
from runnel.values import Chunk, Model, Result, StreamStatus

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Stream:
    """For one thread at a time. A chunk that is refused changes nothing."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @property
    def model(self) -> Model:
        """As the replica that runs the stream describes it. A move or an update may change it."""
        return self._handle.model

    def send(self, chunk: Chunk) -> list[Result]:
        """One result; or, for a model with `frame`, one for each window that is complete."""
        return self._handle.send(chunk)

    def submit(self, chunk: Chunk) -> Future[list[Result]]:
        """Sends ahead. Waits only while `max_ahead` chunks have no answer."""
        return self._submit(chunk)

    def map(self, chunks: Iterable[Chunk]) -> Iterator[Result]:
        """Sends ahead, and yields the results in order."""
        answers: deque[Promise[list[Result]]] = deque()
        refusal = None
        for chunk in chunks:
            try:
                answers.append(self._submit(chunk))
            except InvalidArgumentError as error:
                # It waits for the results of the chunks before it.
                refusal = error
                break
            while answers and answers[0].done():
                yield from self._handle.outcome(answers.popleft())
        for answer in answers:
            yield from self._handle.outcome(answer)
        if refusal:
            raise refusal

    def recover(self) -> None:
        """After a submitted chunk is refused, later ones get HaltedError until this is called."""
        self._handle.recover()

    def reset(self, initial_state: Mapping[str, ArrayLike] | None = None) -> None:
        """Returns the stream to its start."""
        self._handle.outcome(self._handle.reset(initial_state or {}))

    def state(self, *names: str) -> dict[str, NDArray[Any]]:
        """Copies of those of `model.state`, or of all, after all that was sent."""
        return self._handle.outcome(self._handle.state(names))

    def set_state(self, state: Mapping[str, ArrayLike]) -> None:
        """Replaces those of `model.state`. The rest of the stream stays as it is."""
        self._handle.outcome(self._handle.set_state(state))

    def fork(self, *, seed: int | None = None) -> Stream:
        """A second stream, which goes on from here by itself. `seed` gives it draws of its own."""
        return Stream(self._handle.fork(self._handle.checkpoint_for_fork().result(), seed))

    def checkpoint(self) -> bytes:
        """The stream as it stands after all that was sent."""
        return self._handle.checkpoint().result()

    def close(
        self, *, pad: bool | None = None, inputs: Mapping[str, ArrayLike] | None = None
    ) -> list[Result]:
        """Waits for all answers.

        With `pad`, zeros complete a last partial hop, or a pipeline gives all that it still holds,
        and that result is returned. `inputs` are then those that are not framed. It is the default
        for a pipeline, unless a checkpoint was the last thing asked for.
        """
        return self._handle.close(pad, inputs).result()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self._handle.abandon()

    def _submit(self, chunk: Chunk) -> Promise[list[Result]]:
        while oldest := self._handle.obstacle():
            oldest.exception()
        return self._handle.submit(chunk)


class Client:
    """Safe to use from any thread. All of its streams to one server share one call."""

    def __init__(self, service: Service) -> None:
        self._service = service

    @property
    def resumes(self) -> int:
        """Times that a stream has been opened again: after a crash, a drain or a move."""
        return self._service.resumes

    def models(self) -> list[Model]:
        return self._service.models()

    def describe(self, model: str, version: int | None = None) -> Model:
        return self._service.describe(model, version)

    def stream(self, model: str, **options: Unpack[StreamOptions]) -> Stream:
        return Stream(self._service.open(model, options))

    def list_streams(self, **filters: Unpack[StreamFilter]) -> list[StreamStatus]:
        """This caller's open streams on all replicas, or for an operator everyone's.

        A replica that does not answer is left out, with a warning in the log. Raises if none does.
        """
        return self._service.list_streams(filters)

    def keyed(self, model: str, **options: Unpack[KeyedOptions]) -> Keyed:
        """For events that come with no stream, and whose state the servers keep by key."""
        return self._service.keyed(model, options)

    def close(self) -> None:
        """Streams that are still open raise ClosedError from then on."""
        self._service.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(addresses: str | Sequence[str], **options: Unpack[ConnectOptions]) -> Client:
    """Takes HOST:PORT, or several. Streams are spread over all that the hosts resolve to."""
    return Client(Service(addresses, options))
