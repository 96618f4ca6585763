"""What goes into a stream and what comes out."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runnel.errors import RunnelError

Chunk: TypeAlias = ArrayLike | bytes | Mapping[str, ArrayLike | bytes]
"""A model's only input, or its inputs by name. Bytes are samples in the stream's encoding."""
Chunks: TypeAlias = Iterable[Chunk] | Mapping[str, Iterable[ArrayLike | bytes]]
"""One for each event. An array's first axis counts them; a dict has a column for each input."""
Outcome: TypeAlias = Literal["applied", "started", "restarted", "kept", "late", "failed"]


@dataclass(frozen=True)
class Frame:
    """How the server cuts samples into windows."""

    window: int
    hop: int
    channels: int


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: np.dtype[Any]
    """float32 stands for bfloat16, which NumPy lacks."""
    shape: tuple[int | None, ...]
    """Of one chunk or window. None where chunks may differ."""
    time_axis: int | None
    frame: Frame | None
    content: Literal["rows", "audio", "events"] | None = None
    """What the first axis of a pipeline's output counts."""
    period: int | None = None
    """Samples of input, at the model's rate, for each row."""


@dataclass(frozen=True)
class Stage:
    name: str
    kind: str
    """Its key in the pipeline's file, such as "stft"."""
    detail: str


@dataclass(frozen=True)
class Model:
    name: str
    version: int
    fingerprint: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    state: tuple[TensorSpec, ...]
    state_summary: str
    sample_rate: int | None
    unscaled: bool = False
    """The model takes audio in int16's range, so floats must come in that range too."""
    stages: tuple[Stage, ...] = ()
    """Empty unless it is a pipeline."""
    delay: int = 0
    """The most that a pipeline's output lags its input by, in samples at `sample_rate`."""


@dataclass(frozen=True, slots=True, eq=False)
class Result:
    """What the model gave for one chunk, or for one window of framed samples."""

    position: int
    """Chunks that came before it. For a framed model, samples before the window's hop."""
    outputs: dict[str, Any]
    """Arrays. A pipeline's events are a list of dicts."""
    update: Literal["restart", "keep"] | None = None
    """On the first result from new weights: whether the state started over, or was kept."""

    def __getitem__(self, name: str) -> Any:
        return self.outputs[name]

    @property
    def value(self) -> Any:
        """The model's only output."""
        if len(self.outputs) != 1:
            raise LookupError(f"the model has several outputs; pick one of {list(self.outputs)}")
        return next(iter(self.outputs.values()))


@dataclass(slots=True, eq=False)
class KeyedResult:
    """What became of one event."""

    key: str
    outcome: Outcome
    """A key's first event is "started", and its first on new weights "restarted" or "kept"."""
    position: int | None
    """As in Result, if it was applied."""
    outputs: dict[str, Any]
    """Empty unless it was applied. For a model with `frame`, an axis in front counts windows."""
    error: RunnelError | None = None
    """If it failed."""

    @property
    def applied(self) -> bool:
        return self.position is not None

    def __getitem__(self, name: str) -> Any:
        return self._checked()[name]

    @property
    def value(self) -> Any:
        """The model's only output."""
        return Result(0, self._checked()).value

    def _checked(self) -> dict[str, Any]:
        if self.error is not None:
            raise copy(self.error)
        if not self.outputs:
            why = "completed no window" if self.applied else "was late"
            raise LookupError(f"this event of key {self.key!r} has no outputs, as it {why}")
        return self.outputs


@dataclass(frozen=True, eq=False)
class KeyState:
    """What a key's next event would start from."""

    state: dict[str, NDArray[Any]]
    offset: int | None
    """The last that was applied."""
    position: int
    checkpoint: bytes
    """All that the key remembers. A stream can be opened from it."""


@dataclass(frozen=True, eq=False)
class StreamStatus:
    """An open stream, as its server sees it. Times are in seconds."""

    replica: str
    """The server's numeric address."""
    model: str
    version: int
    label: str
    caller: str
    """Such as "token:billing". Empty on a server that asks for no token or certificate."""
    age: float
    """Since it opened on that replica."""
    idle: float
    position: int
    queued: int
    """Chunks that the server has read and not answered."""
    lag: float
    """How long the oldest of those has waited or, if longer, how long the last waited to start."""
    failures: int
    last_error: RunnelError | None
    last_error_age: float | None
