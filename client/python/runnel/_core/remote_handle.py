"""A stream on a server, as its user's thread sees it."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, TypeVar

from numpy.typing import ArrayLike, NDArray

from runnel._core.commands import Action, action_of
from runnel._core.handle import Handle
from runnel._core.promise import Promise, Reply
from runnel._core.router import Router
from runnel._core.session import Session
from runnel.errors import ClosedError, InvalidArgumentError
from runnel.options import DEFAULT_MAX_AHEAD, StreamOptions
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Chunk, Model, Result

Answer = TypeVar("Answer", bound=Reply[Any])


class RemoteHandle(Handle):
    """It keeps its client alive, through `open_another`, as its answers keep it."""

    def __init__(
        self,
        router: Router,
        session: Session,
        options: StreamOptions,
        open_another: Callable[[StreamOptions], Handle],
    ) -> None:
        self._router = router
        self._session = session
        super().__init__(options, open_another)
        self._max_ahead = options.get("max_ahead", DEFAULT_MAX_AHEAD)
        self._timeout = session.terms.chunk_timeout
        self._unanswered: deque[Reply[Any]] = deque()
        self._closing = False

    def __del__(self) -> None:
        self._router.abandon(self._session)

    @property
    def model(self) -> Model:
        return self._session.codec.model

    def send(self, chunk: Chunk) -> list[Result]:
        while oldest := self.obstacle():
            oldest.exception()
        return self.outcome(self._add(self._session.codec.chunk_action(chunk), Reply(self)))

    async def send_async(self, chunk: Chunk) -> list[Result]:
        while oldest := self.obstacle():
            await oldest.waiter()
        answer: Reply[list[Result]] = Reply(self)
        await self._add(self._session.codec.chunk_action(chunk), answer).waiter()
        return self.outcome(answer)

    def obstacle(self) -> Reply[Any] | None:
        unanswered = self._unanswered
        while unanswered and unanswered[0].done():
            unanswered.popleft()
        return unanswered[0] if len(unanswered) >= self._max_ahead else None

    def submit(self, chunk: Chunk) -> Promise[list[Result]]:
        return self._add(self._session.codec.chunk_action(chunk), Promise(self))

    def reset(self, initial_state: Mapping[str, ArrayLike]) -> Reply[Any]:
        reset = pb.Reset(initial_state=self._session.codec.state(initial_state))
        return self._add(action_of(pb.Command(reset=reset)), Reply(self))

    def state(self, names: Sequence[str]) -> Reply[dict[str, NDArray[Any]]]:
        self._check_names_state()
        self._session.codec.encoder.check_state_names(names)
        return self._add(action_of(pb.Command(get_state=pb.GetState(names=names))), Reply(self))

    def set_state(self, state: Mapping[str, ArrayLike]) -> Reply[Any]:
        self._check_names_state()
        change = pb.SetState(state=self._session.codec.state(state))
        return self._add(action_of(pb.Command(set_state=change)), Reply(self))

    def checkpoint(self) -> Reply[bytes]:
        self._check_open()
        self._saved = True
        checkpoint: Reply[bytes] = Reply(self)
        self._router.order(self._session, partial(self._session.request_checkpoint, checkpoint))
        self._check_open()
        return checkpoint

    def recover(self) -> None:
        if self._session.ending is None:
            self._router.order(self._session, self._session.recover)

    def abandon(self) -> None:
        self._closing = True
        self._router.abandon(self._session)

    def _close(self, pad: bool, inputs: Mapping[str, ArrayLike]) -> Reply[list[Result]]:
        session, held = self._session, pb.Chunk()
        session.codec.write_chunk(inputs, held)
        close = pb.Command(close=pb.Close(pad=pad, inputs=held.inputs))
        session.journal.check_size(action_of(close))
        if session.ending is None:
            self._router.order(session, partial(session.request_close, close))
        self._closing = True
        return session.closed

    def _add(self, action: Action, answer: Answer) -> Answer:
        session = self._session
        if self._closing or session.ending is not None:
            self._check_open()
        session.journal.check_size(action)
        deadline = time.monotonic() + self._timeout if self._timeout else 0
        session.orders.append((action, answer, deadline))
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

    def _check_names_state(self) -> None:
        if not self._session.names_state:
            raise InvalidArgumentError("a server of release 0.1.0 cannot read or set state")
