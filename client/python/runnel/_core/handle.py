"""What the blocking and the asyncio streams are written on, whether local or remote."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from numpy.typing import ArrayLike, NDArray

from runnel._core.encoder import check_encoding
from runnel._core.promise import Promise, Reply
from runnel.errors import DeadlineExceededError, InvalidArgumentError, RunnelError
from runnel.options import StreamOptions
from runnel.values import Chunk, Model, Result

T = TypeVar("T")
_LONGEST_LABEL = 256


class Handle(ABC):
    """An open stream. Its commands take effect in the order in which they are given."""

    def __init__(
        self, options: StreamOptions, open_another: Callable[[StreamOptions], "Handle"]
    ) -> None:
        self._open_another = open_another
        # Those that a fork shares.
        self._options = options.copy()
        self._options.pop("seed", None)
        self._options.pop("initial_state", None)
        self._options.pop("checkpoint", None)
        # Whether a checkpoint has been asked for since the last command that was numbered.
        self._saved = False

    @property
    @abstractmethod
    def model(self) -> Model: ...

    @abstractmethod
    def send(self, chunk: Chunk) -> list[Result]:
        """Submits, and gives the outcome."""

    @abstractmethod
    async def send_async(self, chunk: Chunk) -> list[Result]: ...

    @abstractmethod
    def obstacle(self) -> Reply[Any] | None:
        """The answer to wait for before sending more, if there is one."""

    @abstractmethod
    def submit(self, chunk: Chunk) -> Promise[list[Result]]: ...

    @abstractmethod
    def reset(self, initial_state: Mapping[str, ArrayLike]) -> Reply[Any]: ...

    @abstractmethod
    def state(self, names: Sequence[str]) -> Reply[dict[str, NDArray[Any]]]: ...

    @abstractmethod
    def set_state(self, state: Mapping[str, ArrayLike]) -> Reply[Any]: ...

    @abstractmethod
    def checkpoint(self) -> Reply[bytes]: ...

    @abstractmethod
    def recover(self) -> None: ...

    @abstractmethod
    def abandon(self) -> None: ...

    @abstractmethod
    def _close(self, pad: bool, inputs: Mapping[str, ArrayLike]) -> Reply[list[Result]]: ...

    def close(
        self, pad: bool | None, inputs: Mapping[str, ArrayLike] | None
    ) -> Reply[list[Result]]:
        if pad is None:
            pad = bool(self.model.stages) and not self._saved
        return self._close(pad, inputs or {})

    def checkpoint_for_fork(self) -> Reply[bytes]:
        """Unlike its user's own checkpoint, this does not say that the stream goes on elsewhere."""
        saved, checkpoint = self._saved, self.checkpoint()
        self._saved = saved
        return checkpoint

    def fork(self, checkpoint: bytes, seed: int | None) -> "Handle":
        options: StreamOptions = {**self._options, "checkpoint": checkpoint}
        if seed is not None:
            options["seed"] = seed
        return self._open_another(options)

    def outcome(self, answer: Reply[T]) -> T:
        """Waits for the answer. A caller to whom it raises knows of the gap, and may go on."""
        try:
            return answer.result()
        except RunnelError as error:
            if not isinstance(error, DeadlineExceededError):
                self.recover()
            raise


def check_options(options: StreamOptions) -> None:
    if unknown := options.keys() - StreamOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword arguments {sorted(unknown)}")
    if options.get("checkpoint_interval", 0) < 0 or options.get("max_ahead", 1) < 1:
        raise InvalidArgumentError(
            "max_ahead must be above 0, and checkpoint_interval cannot be below 0"
        )
    if (timeout := options.get("chunk_timeout")) is not None and not timeout > 0:
        raise InvalidArgumentError("chunk_timeout must be above 0")
    numbers = {
        "seed": (options.get("seed"), 64),
        "sample_rate": (options.get("sample_rate"), 32),
        "channels": (options.get("channels"), 32),
    }
    for name, (number, bits) in numbers.items():
        if number is not None and not 0 <= number < 1 << bits:
            raise InvalidArgumentError(f"{name} is {number}; expected from 0 to 2**{bits} - 1")
    check_encoding(options.get("encoding"))
    check_label(options.get("label"))


def check_label(label: object) -> None:
    if label is None:
        return
    if not isinstance(label, str):
        raise InvalidArgumentError(f"the label is of type {type(label).__name__}; expected str")
    try:
        size = len(label.encode())
    except UnicodeEncodeError:
        raise InvalidArgumentError("the label is not UTF-8") from None
    if size > _LONGEST_LABEL:
        raise InvalidArgumentError(f"the label has {size} bytes; the limit is {_LONGEST_LABEL}")
