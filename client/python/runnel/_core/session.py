"""What a stream's user has asked for, and is waiting on."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from runnel._core.codec import Codec
from runnel._core.commands import Action
from runnel._core.journal import ENVELOPE_BYTES, Journal
from runnel._core.promise import Reply
from runnel.errors import (
    ClosedError,
    DeadlineExceededError,
    HaltedError,
    InvalidArgumentError,
    RunnelError,
    UnavailableError,
)
from runnel.options import Encoding
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Result

# Late chunks do not hold up their sender, so this is what bounds their memory.
_MOST_LATE_CHUNKS = 1024

Answer: TypeAlias = Reply[Any]
# A numbered command, its answer, and the time by which that is due.
Numbered: TypeAlias = tuple[Action, Answer, float]
# Replies to settle once the lock is free, since they run their owners' callbacks.
Outcomes: TypeAlias = list[tuple[Reply[Any], object]]


@dataclass(frozen=True)
class Terms:
    """See StreamOptions."""

    model: str
    encoding: Encoding | None
    allow_restart: bool
    chunk_timeout: float | None
    channels: int


class Session:
    """Guarded by the router's lock, which a user's thread never takes.

    Ctrl-C can strike between any two steps of such a thread. So it only appends to `orders`, which
    is one step, and calls `wake`. If that call is lost, the router finds the order by itself.
    """

    codec: Codec

    def __init__(
        self, journal: Journal, terms: Terms, outcomes: Outcomes, wake: Callable[["Session"], None]
    ) -> None:
        self.journal = journal
        self.terms = terms
        self.orders: deque[Numbered | Callable[[], None]] = deque()
        # Tells the stream's link of an order, or the router while it has none.
        self.wake = self.wake_router = wake
        self.opened: Reply[None] = Reply()
        # Gives the results of padding.
        self.closed: Reply[list[Result]] = Reply()
        # What further use raises, once the stream is over.
        self.ending: RunnelError | None = None
        # Whether its server takes GetState and SetState.
        self.names_state = False
        # Whether a new answer has come since the router last cleared this.
        self.progressed = False
        self._outcomes = outcomes
        self._answers: deque[Answer] = deque()
        self._checkpoints: list[Reply[bytes]] = []
        self._padding: list[Result] | RunnelError = []
        # With a chunk timeout: one for each of `_answers`.
        self._deadlines: deque[float] = deque()
        # Chunks ahead of `_answers` whose time ran out, and an update that one of them told of.
        self._late = 0
        self._missed_update: Literal["restart", "keep"] | None = None

    @property
    def waiting(self) -> bool:
        """Whether a server owes the stream anything."""
        return self.journal.closing or not self.journal.settled

    def take_orders(self) -> None:
        orders, journal = self.orders, self.journal
        while orders:
            order = orders.popleft()
            if not isinstance(order, tuple):
                order()
                continue
            action, answer, deadline = order
            if refusal := self.ending or journal.halt:
                self._outcomes.append((answer, refusal))
            elif len(action[1]) + ENVELOPE_BYTES > journal.max_message_bytes:
                self._refuse_for_size(action, answer)
            else:
                journal.add(action)
                self._answers.append(answer)
                if deadline:
                    self._deadlines.append(deadline)

    def request_checkpoint(self, checkpoint: Reply[bytes]) -> None:
        if self.ending is not None:
            return self._outcomes.append((checkpoint, self.ending))
        self.journal.request_checkpoint()
        return self._checkpoints.append(checkpoint)

    def request_close(self, close: pb.Command) -> None:
        for halt in self.journal.request_close(close):
            self._padding = halt

    def recover(self) -> None:
        self.journal.halt = None

    def on_opened(self, codec: Codec, names_state: bool) -> None:
        self.codec, self.names_state = codec, names_state
        self.opened.release(None)

    def on_checkpoint(self, checkpoint: pb.Checkpoint) -> None:
        self.journal.on_checkpoint(checkpoint)
        while self._checkpoints and not self.journal.checkpoint_due:
            self._outcomes.append((self._checkpoints.pop(), self.journal.checkpoint))

    def on_result(self, result: pb.Result) -> None:
        """Raises if it is out of turn, or not what the model gives."""
        journal = self.journal
        reads_state = not result.count and journal.reads_state(result.sequence)
        if journal.on_result(result.sequence):
            self.deliver(self.codec.read_state(result) if reads_state else self.codec.read(result))

    def deliver(self, answer: list[Result] | dict[str, Any] | RunnelError) -> None:
        self.progressed = True
        if self._late or self._missed_update:
            if isinstance(answer, list) and answer:
                update = self._missed_update
                if update and answer[0].update != "restart":
                    answer[0] = replace(answer[0], update=update)
                self._missed_update = answer[0].update if self._late else None
            if self._late:
                self._late -= 1
                return
        if not self._answers:
            assert not isinstance(answer, dict)
            self._padding = answer
            return
        self._outcomes.append((self._answers.popleft(), answer))
        if self._deadlines:
            self._deadlines.popleft()

    def expire(self) -> float:
        """Answers the chunks whose time is up. Returns when to call again; raises to end."""
        timeout, now = self.terms.chunk_timeout, time.monotonic()
        assert timeout is not None
        while self._deadlines and self._deadlines[0] <= now:
            self._deadlines.popleft()
            self._late += 1
            error = DeadlineExceededError(
                f"the chunk had no answer in {timeout:g} s. It will still run; do not send it again"
            )
            self._outcomes.append((self._answers.popleft(), error))
        if self._late > _MOST_LATE_CHUNKS:
            raise UnavailableError(f"more than {_MOST_LATE_CHUNKS} chunks are past their deadline")
        return self._deadlines[0] if self._deadlines else now + timeout

    def end(self, error: RunnelError | None) -> None:
        self.ending = error or ClosedError("the stream is closed")
        self.opened.release(self.ending)
        waiting: list[Reply[Any]] = [*self._answers, *self._checkpoints]
        self._outcomes += [(promise, self.ending) for promise in waiting]
        self._outcomes.append((self.closed, error or self._padding))
        self._answers.clear()
        self._checkpoints.clear()
        self._deadlines.clear()
        # A user who adds an order from now on sees `ending`, and tells the router.
        self.take_orders()

    def disown(self, error: RunnelError) -> None:
        """Ends every wait in a forked child, where the lock and the threads are the parent's."""
        self.ending = error
        ordered = [order[1] for order in self.orders if isinstance(order, tuple)]
        waiting: list[Reply[Any]] = [self.closed, *self._answers, *self._checkpoints, *ordered]
        for promise in waiting:
            promise.release(error)

    def _refuse_for_size(self, action: Action, answer: Answer) -> None:
        """The stream has moved to a server with a lower limit since the command was checked."""
        try:
            self.journal.check_size(action)
        except InvalidArgumentError as error:
            self._outcomes.append((answer, error))
            self.journal.halt = HaltedError.after(error)
