"""One stream's side of the protocol: what to send next, and which answers are new.

The journal holds a checkpoint and every command since. Wherever the stream is opened again, it
replays those, and drops the answers that it has passed on before. It does no input or output.

tests/client/test_journals.py holds it and client/cpp/journal.h to the same traces.
"""

import sys
from collections import deque
from dataclasses import dataclass

from grpc import StatusCode

from runnel._core.commands import Action, action_of, is_get_state, numbered
from runnel.errors import DataLossError, HaltedError, InvalidArgumentError, RunnelError, error_for
from runnel.v1 import runnel_pb2 as pb

# Room for the stream's number, the command's, and the message around it.
ENVELOPE_BYTES = 48
# What is left of that once the command has its number.
_AROUND_COMMAND_BYTES = 24
# A checkpoint is put off, up to a point, while it would outweigh a quarter of the chunks that it
# replaces. It is brought forward when the chunks are large.
_CHUNK_BYTES_FOR_EACH_CHECKPOINT_BYTE = 4
_MOST_INTERVALS = 8
_MOST_BYTES = 1 << 20
_TAKE_CHECKPOINT = pb.Command(take_checkpoint=pb.TakeCheckpoint()).SerializeToString()
_SKIP = action_of(pb.Command(skip=pb.Skip()))


@dataclass
class _Visit:
    """What has passed between the journal and the present server."""

    # The model is another, and its first checkpoint has yet to come.
    updating: bool = False
    # A checkpoint names its weights and seed, so no chunk may go before the stream's first.
    first_checkpoint_due: bool = False
    checkpoint_sent: bool = False
    close_sent: bool = False
    next_to_send: int = 0
    # Commands sent after one that failed. The server fails each too.
    doomed: int = 0


@dataclass
class _Offer:
    """An Open that has no answer yet. Meanwhile the present server, if any, goes on."""

    first: int
    next_answer: int
    outdated: bool = False


class Journal:
    """Not thread-safe. Numbered commands may be added only once the stream has been opened."""

    def __init__(self, opening: pb.Open, interval: int) -> None:
        self.resumable = interval > 0
        self.ever_opened = False
        self.max_message_bytes = sys.maxsize
        # What a command gets that would run past a failed one. Add none while it is set.
        self.halt: HaltedError | None = None
        self._interval = interval
        self._open = opening
        self._checkpoint = pb.Checkpoint(data=opening.checkpoint)
        self._checkpoint_bytes = len(opening.checkpoint)
        opening.ClearField("checkpoint")
        self._close: pb.Command | None = None
        # Numbered from `_first`.
        self._commands: deque[bytes] = deque()
        self._first = 0
        self._end = 0
        self._answered = 0
        self._wanted_checkpoint: int | None = None
        self._commands_since_checkpoint = self._bytes_since_checkpoint = 0
        self._visit: _Visit | None = None
        self._offer: _Offer | None = None

    @property
    def checkpoint(self) -> bytes:
        return self._checkpoint.data

    @property
    def checkpoint_due(self) -> bool:
        return self._wanted_checkpoint is not None

    @property
    def closing(self) -> bool:
        return self._close is not None

    @property
    def answered_since_checkpoint(self) -> int:
        return self._answered - self._checkpoint.next_sequence

    @property
    def unanswered(self) -> int:
        return max(self._end - self._answered, 0)

    @property
    def settled(self) -> bool:
        """Whether nothing is waiting for a server."""
        return not (self.unanswered or self.checkpoint_due or self._padding_due)

    @property
    def _padding_due(self) -> bool:
        return self._close is not None and self._close.close.pad

    def check_size(self, action: Action) -> None:
        """Too many bytes would end the call, with every other stream on it."""
        size = len(action[1]) + ENVELOPE_BYTES
        if size > self.max_message_bytes:
            raise InvalidArgumentError(
                f"the chunk has {size} bytes, but the server takes at most "
                f"{self.max_message_bytes}; send smaller pieces"
            )

    def fits(self, max_message_bytes: int) -> bool:
        """Whether a server with that limit can be sent all that the journal holds."""
        return max_message_bytes >= self.max_message_bytes or all(
            len(command) + _AROUND_COMMAND_BYTES <= max_message_bytes for command in self._commands
        )

    def add(self, action: Action) -> None:
        self._commands.append(numbered(action, self._end))
        self._end += 1
        self._bytes_since_checkpoint += len(action[1]) + ENVELOPE_BYTES
        self._commands_since_checkpoint += 1
        if self.resumable and self._wanted_checkpoint is None and self._time_for_checkpoint():
            self.request_checkpoint()

    def reads_state(self, sequence: int) -> bool:
        held = self._first <= sequence < self._end
        return held and is_get_state(self._commands[sequence - self._first])

    def request_checkpoint(self) -> None:
        self._wanted_checkpoint = self._end
        self._commands_since_checkpoint = self._bytes_since_checkpoint = 0
        if self._visit is not None:
            self._visit.checkpoint_sent = False

    def request_close(self, close: pb.Command) -> list[RunnelError]:
        """Returns the padding's answer, if it has one already."""
        self._close = self._close or close
        return self._halt_padding()

    def offer(self, accept: pb.Accept) -> pb.Open:
        """What opens the stream on a server. Ends in `on_opened` or `withdraw`."""
        self._offer = _Offer(self._checkpoint.next_sequence, self._answered)
        opening = pb.Open()
        opening.CopyFrom(self._open)
        opening.checkpoint = self._checkpoint.data
        if self.ever_opened and self._checkpoint_bytes:
            opening.resume.accept = accept
            opening.resume.origin = self._checkpoint.origin
            opening.resume.next_answer = self._answered
        return opening

    def withdraw(self) -> None:
        self._offer = None

    def on_lost(self) -> None:
        """The present server no longer has the stream."""
        self._visit = None

    def peek(self) -> bytes | None:
        """The next command for the present server, serialised."""
        visit = self._visit
        if visit is None or visit.close_sent:
            return None
        if visit.first_checkpoint_due:
            return _TAKE_CHECKPOINT
        wanted = self._wanted_checkpoint
        if wanted is not None and visit.next_to_send >= wanted and not visit.checkpoint_sent:
            return _TAKE_CHECKPOINT
        if visit.next_to_send < self._end:
            return self._commands[visit.next_to_send - self._first]
        # Not sent ahead: the padding's number depends on whether a chunk fails.
        if self._close is None or self._answered < self._end:
            return None
        return self._close.SerializeToString()

    def mark_sent(self, command: bytes) -> None:
        visit = self._visit
        assert visit is not None
        if command is _TAKE_CHECKPOINT:
            visit.first_checkpoint_due = False
            visit.checkpoint_sent = visit.next_to_send >= (self._wanted_checkpoint or 0)
        elif visit.next_to_send < self._end:
            visit.next_to_send += 1
        else:
            visit.close_sent = True

    def on_opened(self, opened: pb.Opened) -> bool:
        """Makes that server the present one, unless the stream has outrun the offer."""
        offer, self._offer = self._offer, None
        assert offer is not None
        if offer.outdated or (opened.update and offer.next_answer != self._answered):
            return False
        self.max_message_bytes = opened.max_message_bytes or sys.maxsize
        if not self.ever_opened:
            self.ever_opened = True
            offer.first = self._checkpoint.next_sequence = opened.next_sequence
            self._first = self._end = self._answered = opened.next_sequence
            # Even one that was opened from a checkpoint, which came with no origin.
            if self.resumable:
                self.request_checkpoint()
        self._visit = _Visit(
            updating=bool(opened.update),
            first_checkpoint_due=self.resumable and not self._checkpoint_bytes,
            next_to_send=offer.first,
        )
        return True

    def on_result(self, sequence: int) -> bool:
        """Whether the answer is new. Raises if it is out of turn."""
        if sequence < self._answered:
            return False
        if sequence > self._answered or (sequence >= self._end and not self._padding_due):
            raise DataLossError(f"a server answered chunk {sequence} out of turn")
        self._mark_answered()
        return True

    def on_failure(self, failure: pb.Failure) -> list[RunnelError]:
        """Forgets the command and all after it, and returns the new answers, one for each.

        Raises if the command had run before: the server's own error, if another try may do better.
        """
        visit = self._visit
        assert visit is not None
        error = error_for(failure.code, failure.message)
        # The server is ending the stream, and the next one will run the command.
        if error.code == StatusCode.CANCELLED:
            return []
        if visit.doomed:
            visit.doomed -= 1
            return []
        sequence = self._answered
        if failure.sequence != sequence:
            if error.transient:
                raise error
            raise DataLossError(f"a server refused a chunk that another had run: {failure.message}")
        if sequence == self._end:
            self._mark_answered()
            return [error]
        self.halt = HaltedError.after(error)
        answers = [error, *[self.halt] * (self.unanswered - 1)]
        for _ in answers:
            self._commands.pop()
        visit.doomed = visit.next_to_send - sequence - 1
        visit.next_to_send = sequence
        # The server gives padding the number after the last that it was sent, so use that one up.
        self._commands.append(numbered(_SKIP, sequence))
        self._end = self._answered = sequence + 1
        if self._wanted_checkpoint is not None and self._wanted_checkpoint > sequence:
            self.request_checkpoint()
        return answers + self._halt_padding()

    def on_checkpoint(self, checkpoint: pb.Checkpoint) -> None:
        visit, offer, sequence = self._visit, self._offer, checkpoint.next_sequence
        assert visit is not None
        if not self._checkpoint.next_sequence <= sequence <= min(self._answered, self._end):
            return
        # From here on results come from weights that the offer did not name.
        if offer is not None and (visit.updating or not self._checkpoint_bytes):
            offer.outdated = True
        visit.updating = False
        if not self._checkpoint_bytes:
            # A new message: one that is cleared keeps its old bytes until it is freed.
            self._open.ClearField("initial_state")
            self._open = pb.Open.FromString(self._open.SerializeToString())
        # A copy, or it would keep the whole response alive.
        data = checkpoint.data
        self._checkpoint = pb.Checkpoint(
            next_sequence=sequence, data=data, origin=checkpoint.origin
        )
        self._checkpoint_bytes = len(data)
        if self._wanted_checkpoint is not None and sequence >= self._wanted_checkpoint:
            self._wanted_checkpoint = None
        self._drop_before(sequence if offer is None else offer.first)

    def _halt_padding(self) -> list[RunnelError]:
        if self.halt is None or self._close is None or not self._close.close.pad:
            return []
        self._close.close.pad = False
        return [self.halt]

    def _time_for_checkpoint(self) -> bool:
        commands, size = self._commands_since_checkpoint, self._bytes_since_checkpoint
        if size > _MOST_BYTES or commands >= _MOST_INTERVALS * self._interval:
            return True
        if commands < self._interval:
            return False
        return size >= _CHUNK_BYTES_FOR_EACH_CHECKPOINT_BYTE * self._checkpoint_bytes

    def _mark_answered(self) -> None:
        # Only the padding of a close is numbered past the commands.
        if self._answered == self._end and self._close is not None:
            self._close.close.pad = False
        self._answered += 1
        if not self.resumable and self._visit is not None:
            self._drop_before(min(self._answered, self._visit.next_to_send))

    def _drop_before(self, sequence: int) -> None:
        while self._first < sequence:
            self._commands.popleft()
            self._first += 1
