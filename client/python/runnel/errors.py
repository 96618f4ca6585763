"""What the client raises."""

from typing import Any

from grpc import StatusCode


class RunnelError(Exception):
    """The base of all errors. `code` is the gRPC status."""

    code = StatusCode.UNKNOWN

    @property
    def transient(self) -> bool:
        """Whether another attempt, or another server, may do better."""
        return self.code in _TRANSIENT


class InvalidArgumentError(RunnelError, ValueError):
    """A chunk, a checkpoint or an option is wrong. The stream is as it was."""

    code = StatusCode.INVALID_ARGUMENT


class BatchError(RunnelError):
    """Some chunks of a batch were refused, and the others have run."""

    def __init__(self, outcomes: list[Any]) -> None:
        super().__init__(outcomes)
        self.outcomes = outcomes
        """For each stream, its list of results or its RunnelError."""
        self.errors = {i: each for i, each in enumerate(outcomes) if isinstance(each, RunnelError)}
        """By the stream's place in the batch."""
        self.code = next(iter(self.errors.values())).code

    def __str__(self) -> str:
        index, error = next(iter(self.errors.items()))
        count = f"{len(self.errors)} of {len(self.outcomes)}"
        return f"{count} chunks were refused. That of stream {index}: {error}"


class HaltedError(RunnelError):
    """The chunk was not run, because an earlier one was refused."""

    code = StatusCode.FAILED_PRECONDITION

    @classmethod
    def after(cls, error: RunnelError) -> "HaltedError":
        return cls(
            "the chunk was not run, because an earlier one was refused. Call recover(), then send "
            f"it again. The earlier error: {error}"
        )


class DeadlineExceededError(RunnelError, TimeoutError):
    """The chunk's answer did not come within `chunk_timeout`. The chunk still runs."""

    code = StatusCode.DEADLINE_EXCEEDED


class ForkError(RunnelError):
    """The client cannot be used in this process, which was forked."""

    code = StatusCode.FAILED_PRECONDITION


class NotFoundError(RunnelError, LookupError):
    """No server has the model or its version."""

    code = StatusCode.NOT_FOUND


class UnauthenticatedError(RunnelError):
    """The server did not accept the token."""

    code = StatusCode.UNAUTHENTICATED


class UnavailableError(RunnelError, ConnectionError):
    """No server could be reached in time."""

    code = StatusCode.UNAVAILABLE


class OverloadedError(RunnelError):
    """A server is full, or a request is past one of its limits."""

    code = StatusCode.RESOURCE_EXHAUSTED


class DataLossError(RunnelError):
    """A checkpoint is damaged, or the stream cannot go on as it began."""

    code = StatusCode.DATA_LOSS


class ClosedError(RunnelError):
    """The stream, its client or its model has been closed."""

    code = StatusCode.CANCELLED

    @property
    def transient(self) -> bool:
        return False


_TRANSIENT = {
    StatusCode.CANCELLED,
    StatusCode.DEADLINE_EXCEEDED,
    StatusCode.INTERNAL,
    StatusCode.RESOURCE_EXHAUSTED,
    StatusCode.UNAVAILABLE,
    StatusCode.UNKNOWN,
}
_CODES = {code.value[0]: code for code in StatusCode}
_CLASSES: dict[StatusCode, type[RunnelError]] = {
    StatusCode.DATA_LOSS: DataLossError,
    StatusCode.DEADLINE_EXCEEDED: UnavailableError,
    StatusCode.FAILED_PRECONDITION: InvalidArgumentError,
    StatusCode.INVALID_ARGUMENT: InvalidArgumentError,
    StatusCode.NOT_FOUND: NotFoundError,
    StatusCode.OUT_OF_RANGE: InvalidArgumentError,
    StatusCode.PERMISSION_DENIED: UnauthenticatedError,
    StatusCode.RESOURCE_EXHAUSTED: OverloadedError,
    StatusCode.UNAUTHENTICATED: UnauthenticatedError,
    StatusCode.UNAVAILABLE: UnavailableError,
}


def error_for(code: int | StatusCode, message: str) -> RunnelError:
    status = code if isinstance(code, StatusCode) else _CODES.get(code, StatusCode.UNKNOWN)
    error = _CLASSES.get(status, RunnelError)(message)
    error.code = status
    return error
