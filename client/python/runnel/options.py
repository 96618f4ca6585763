"""The keyword arguments of `connect`, `load` and `stream`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

Encoding = Literal["float32", "pcm16", "mulaw", "alaw"]
DEFAULT_MAX_AHEAD = 128


class ConnectOptions(TypedDict, total=False):
    """Files are read again for each connection, so they can be rotated."""

    tls: bool
    """Implied by the four options below. Without `ca_file`, gRPC's own authorities are trusted."""
    ca_file: str | os.PathLike[str]
    certificate_file: str | os.PathLike[str]
    key_file: str | os.PathLike[str]
    server_name: str
    """The name that servers' certificates must hold, if not the host in the address."""
    token_file: str | os.PathLike[str]
    connect_timeout: float
    """Seconds to look for a server when connecting or opening a stream. Default 5."""
    resume_timeout: float
    """Seconds to look for another server for an open stream. Default 60."""
    resolve_interval: float
    """Seconds between look-ups of the hosts. Default 10."""
    silence_timeout: float
    """Seconds after which streams leave a server that answers nothing at all. Default 1."""


class ModelOptions(TypedDict, total=False):
    """The keys of a model in a configuration file. Each also takes its flag's text, or a list."""

    recipe: str
    """The built-in pipeline to run the file or folder in, such as "silero-vad"."""
    stage: Mapping[str, Any] | Sequence[str]
    """Overrides a pipeline's settings: {"speech.threshold": 0.6}."""
    set: Mapping[str, ArrayLike] | Sequence[str]
    """Pins inputs: {"sr": 16000}."""
    shape: Mapping[str, Sequence[int | None] | str] | Sequence[str]
    """Fixes the shapes of chunks. None leaves an axis free."""
    state: Mapping[str, str] | Sequence[str | Mapping[str, str]]
    """Pairs as {output: input}; or "carry", "none", "only" or "in-order"."""
    initial: Mapping[str, ArrayLike | os.PathLike[str]] | Sequence[str]
    """Where state starts, as numbers or a .npy file; or "file" or "zero"."""
    output: Sequence[str]
    frame: Mapping[str, tuple[int, int] | str] | Sequence[str]
    """An input's window and hop. It then takes samples in pieces of any length."""
    overlap_add: Mapping[str, int] | Sequence[str]
    sample_rate: int
    unscaled: bool
    precision: Literal["f32", "bf16", "int8"]
    on_update: Literal["restart", "keep", "fail"]
    """Has no effect in the process, where weights never change."""


class StreamOptions(TypedDict, total=False):
    version: int
    """By default the checkpoint's, or else the highest."""
    initial_state: Mapping[str, ArrayLike]
    seed: int
    """For a model that draws random numbers. By default the stream's own, or its checkpoint's."""
    checkpoint: bytes
    """From `Stream.checkpoint`, to go on from there."""
    sample_rate: int
    """The audio's. The server converts the rate and channels of framed audio to the model's."""
    channels: int
    encoding: Encoding
    """Needed for bytes and G.711. Otherwise int16 is PCM if the model is framed or has a rate."""
    checkpoint_interval: int
    """Chunks between the checkpoints that resuming needs, as a rule. Default 32; 0 turns it off."""
    max_ahead: int
    """Sending waits while this many chunks have no answer. Default 128."""
    chunk_timeout: float
    """Seconds after which a chunk's answer is DeadlineExceededError. The stream goes on."""
    allow_restart: bool
    """Whether the stream may start over with new weights, if no replica has its own. Default on."""
    label: str
    """Names the stream in the server's log and in `list_streams`. At most 256 bytes."""


class StreamFilter(TypedDict, total=False):
    """A stream is listed if it passes all that are given."""

    model: str
    label: str
    """Any part of the label."""
    caller: str
    """The name of a token or a certificate."""
    failing: bool
    """Only those that have had a failure."""
    lagging: bool
    """Only those whose chunks wait."""


class KeyedOptions(TypedDict, total=False):
    version: int
    """By default the highest."""
    sample_rate: int
    encoding: Encoding
    """These two are as for a stream."""
