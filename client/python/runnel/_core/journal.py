"""One stream's side of the protocol: what to send next, and which answers are new.

The journal holds a checkpoint and every command since. Wherever the stream is opened again, it
replays those, and drops the answers that it has passed on before. It does no input or output.
"""

import sys
from collections import deque
from dataclasses import dataclass

from grpc import StatusCode

from runnel.errors import DataLossError, HaltedError, InvalidArgumentError, RunnelError, error_for
from runnel.v1 import runnel_pb2 as pb

# Room for the stream's number, the command's, and the message around it.
ENVELOPE_BYTES = 48
# A checkpoint is put off, up to a point, while it would outweigh a quarter of the chunks that it
# replaces. It is brought forward when the chunks are large.
_CHUNK_BYTES_FOR_EACH_CHECKPOINT_BYTE = 4
_MOST_INTERVALS = 8
_MOST_BYTES = 1 << 20
_TAKE_CHECKPOINT = pb.Command(take_checkpoint=pb.TakeCheckpoint())
_LEAVE = pb.Command(close=pb.Close(checkpoint=True))


@dataclass
class _Visit:
    """What has passed between the journal and the present server."""

    open_sent: bool = False
    opened: bool = False
    checkpoint_sent: bool = False
    leaving: bool = False
    close_sent: bool = False
    next_to_send: int = 0
    # Commands sent after one that failed. The server fails each too.
    doomed: int = 0


class Journal:
    """Not thread-safe. Numbered commands may be added only once the stream has been opened."""

    def __init__(self, opening: pb.Open, interval: int) -> None:
        self.resumable = interval > 0
        self.ever_opened = False
        self.max_message_bytes = sys.maxsize
        # What a command gets that would run past a failed one. Add none while it is set.
        self.halt: HaltedError | None = None
        self._interval = interval
        self._open = pb.Command(open=opening)
        self._close: pb.Command | None = None
        # Numbered from `_first`.
        self._commands: deque[pb.Command] = deque()
        self._first = 0
        self._end = 0
        self._answered = 0
        self._wanted_checkpoint: int | None = None
        self._commands_since_checkpoint = self._bytes_since_checkpoint = 0
        self._visit = _Visit()

    @property
    def checkpoint(self) -> bytes:
        return self._open.open.checkpoint

    @property
    def checkpoint_due(self) -> bool:
        return self._wanted_checkpoint is not None

    @property
    def closing(self) -> bool:
        return self._close is not None

    @property
    def leaving(self) -> bool:
        return self._visit.leaving

    @property
    def unanswered(self) -> int:
        return max(self._end - self._answered, 0)

    @property
    def settled(self) -> bool:
        """Whether nothing is waiting for a server."""
        padding = self._close is not None and self._close.close.pad
        return not (self.unanswered or self.checkpoint_due or padding)

    def add(self, command: pb.Command) -> None:
        """Numbers a chunk or a reset."""
        size = command.ByteSize() + ENVELOPE_BYTES
        # The server would end the call, and so disturb every other stream on it.
        if size > self.max_message_bytes:
            raise InvalidArgumentError(
                f"the chunk has {size} bytes, but the server takes at most "
                f"{self.max_message_bytes}; send smaller pieces"
            )
        (command.chunk if command.HasField("chunk") else command.reset).sequence = self._end
        self._commands.append(command)
        self._end += 1
        self._bytes_since_checkpoint += size
        self._commands_since_checkpoint += 1
        if self.resumable and not self.checkpoint_due and self._time_for_checkpoint():
            self.request_checkpoint()

    def request_checkpoint(self) -> None:
        self._wanted_checkpoint = self._end
        self._visit.checkpoint_sent = False
        self._commands_since_checkpoint = self._bytes_since_checkpoint = 0

    def request_close(self, close: pb.Close) -> None:
        if self._close is None:
            self._close = pb.Command(close=close)

    def rewind(self) -> None:
        """Starts over, for a call that knows nothing of the stream."""
        self._visit = _Visit()

    def leave(self) -> None:
        """Asks the present server to close the stream with a checkpoint."""
        self._visit.leaving = True

    def peek(self) -> pb.Command | None:
        """The next command to send."""
        visit = self._visit
        if not visit.open_sent:
            return self._open
        if not visit.opened or visit.close_sent:
            return None
        if visit.leaving:
            return _LEAVE
        wanted = self._wanted_checkpoint
        if wanted is not None and visit.next_to_send >= wanted and not visit.checkpoint_sent:
            return _TAKE_CHECKPOINT
        if visit.next_to_send < self._end:
            return self._commands[visit.next_to_send - self._first]
        # Not sent ahead: the padding's number depends on whether a chunk fails.
        return self._close if self._answered >= self._end else None

    def mark_sent(self, command: pb.Command) -> None:
        if command is self._open:
            self._visit.open_sent = True
        elif command is _TAKE_CHECKPOINT:
            self._visit.checkpoint_sent = True
        elif command is _LEAVE or command is self._close:
            self._visit.close_sent = True
        else:
            self._visit.next_to_send += 1

    def on_opened(self, opened: pb.Opened) -> None:
        self.max_message_bytes = opened.max_message_bytes or sys.maxsize
        if not self.ever_opened:
            self.ever_opened = True
            self._first = self._end = self._answered = opened.next_sequence
            # A checkpoint names its weights, so even the first chunks are never replayed on others.
            if self.resumable and not self.checkpoint:
                self.request_checkpoint()
        self._visit.opened = True
        self._visit.next_to_send = self._first

    def on_result(self, sequence: int) -> bool:
        """Whether the answer is new."""
        if sequence != self._answered:
            return False
        self._mark_answered()
        return True

    def on_failure(self, failure: pb.Failure) -> list[RunnelError]:
        """Forgets the command and all after it, and returns the new answers, one for each.

        Raises if the replay cannot match the first run.
        """
        visit = self._visit
        error = error_for(failure.code, failure.message)
        # The server is ending the stream, and the next one will run the command.
        if error.code == StatusCode.CANCELLED:
            return []
        if visit.doomed:
            visit.doomed -= 1
            return []
        sequence = self._answered
        if failure.sequence != sequence:
            raise DataLossError(f"a server refused a chunk that another had run: {failure.message}")
        if sequence == self._end:
            self._mark_answered()
            return [error]
        self.halt = HaltedError(
            "the chunk was not run, because an earlier one was refused. Call recover(), then send "
            f"it again. The earlier error: {error}"
        )
        answers = [error, *[self.halt] * (self.unanswered - 1)]
        for _ in answers:
            self._commands.pop()
        visit.doomed = visit.next_to_send - sequence - 1
        self._end = visit.next_to_send = sequence
        if self._wanted_checkpoint is not None and self._wanted_checkpoint > sequence:
            self.request_checkpoint()
        return answers

    def on_checkpoint(self, checkpoint: pb.Checkpoint) -> None:
        sequence = checkpoint.next_sequence
        if not self._first <= sequence <= min(self._answered, self._end):
            return
        self._open.open.ClearField("initial_state")
        # A new message: one that is written again keeps its old bytes until it is freed.
        self._open = pb.Command(open=self._open.open)
        self._open.open.checkpoint = checkpoint.data
        if self._wanted_checkpoint is not None and sequence >= self._wanted_checkpoint:
            self._wanted_checkpoint = None
        self._drop_before(sequence)

    def _time_for_checkpoint(self) -> bool:
        commands, size = self._commands_since_checkpoint, self._bytes_since_checkpoint
        if size > _MOST_BYTES or commands >= _MOST_INTERVALS * self._interval:
            return True
        if commands < self._interval:
            return False
        return size >= _CHUNK_BYTES_FOR_EACH_CHECKPOINT_BYTE * len(self.checkpoint)

    def _mark_answered(self) -> None:
        # Only the padding of a close is numbered past the commands.
        if self._answered == self._end and self._close is not None:
            self._close.close.pad = False
        self._answered += 1
        if not self.resumable:
            self._drop_before(min(self._answered, self._visit.next_to_send))

    def _drop_before(self, sequence: int) -> None:
        while self._first < sequence:
            self._commands.popleft()
            self._first += 1
