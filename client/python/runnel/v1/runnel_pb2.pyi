from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Accept(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ACCEPT_UNSPECIFIED: _ClassVar[Accept]
    ACCEPT_SAME_WEIGHTS: _ClassVar[Accept]
    ACCEPT_UPDATE: _ClassVar[Accept]

class OnUpdate(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ON_UPDATE_UNSPECIFIED: _ClassVar[OnUpdate]
    ON_UPDATE_RESTART: _ClassVar[OnUpdate]
    ON_UPDATE_KEEP: _ClassVar[OnUpdate]
    ON_UPDATE_FAIL: _ClassVar[OnUpdate]

class Encoding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ENCODING_UNSPECIFIED: _ClassVar[Encoding]
    ENCODING_PCM16: _ClassVar[Encoding]
    ENCODING_MULAW: _ClassVar[Encoding]
    ENCODING_ALAW: _ClassVar[Encoding]

class Content(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CONTENT_UNSPECIFIED: _ClassVar[Content]
    CONTENT_ROWS: _ClassVar[Content]
    CONTENT_AUDIO: _ClassVar[Content]
    CONTENT_EVENTS: _ClassVar[Content]

class DataType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DATA_TYPE_UNSPECIFIED: _ClassVar[DataType]
    DATA_TYPE_FLOAT32: _ClassVar[DataType]
    DATA_TYPE_UINT8: _ClassVar[DataType]
    DATA_TYPE_INT8: _ClassVar[DataType]
    DATA_TYPE_UINT16: _ClassVar[DataType]
    DATA_TYPE_INT16: _ClassVar[DataType]
    DATA_TYPE_INT32: _ClassVar[DataType]
    DATA_TYPE_INT64: _ClassVar[DataType]
    DATA_TYPE_BOOL: _ClassVar[DataType]
    DATA_TYPE_FLOAT16: _ClassVar[DataType]
    DATA_TYPE_FLOAT64: _ClassVar[DataType]
    DATA_TYPE_UINT32: _ClassVar[DataType]
    DATA_TYPE_UINT64: _ClassVar[DataType]
    DATA_TYPE_BFLOAT16: _ClassVar[DataType]

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OUTCOME_UNSPECIFIED: _ClassVar[Outcome]
    OUTCOME_APPLIED: _ClassVar[Outcome]
    OUTCOME_STARTED: _ClassVar[Outcome]
    OUTCOME_RESTARTED: _ClassVar[Outcome]
    OUTCOME_KEPT: _ClassVar[Outcome]
    OUTCOME_LATE: _ClassVar[Outcome]
    OUTCOME_FAILED: _ClassVar[Outcome]
ACCEPT_UNSPECIFIED: Accept
ACCEPT_SAME_WEIGHTS: Accept
ACCEPT_UPDATE: Accept
ON_UPDATE_UNSPECIFIED: OnUpdate
ON_UPDATE_RESTART: OnUpdate
ON_UPDATE_KEEP: OnUpdate
ON_UPDATE_FAIL: OnUpdate
ENCODING_UNSPECIFIED: Encoding
ENCODING_PCM16: Encoding
ENCODING_MULAW: Encoding
ENCODING_ALAW: Encoding
CONTENT_UNSPECIFIED: Content
CONTENT_ROWS: Content
CONTENT_AUDIO: Content
CONTENT_EVENTS: Content
DATA_TYPE_UNSPECIFIED: DataType
DATA_TYPE_FLOAT32: DataType
DATA_TYPE_UINT8: DataType
DATA_TYPE_INT8: DataType
DATA_TYPE_UINT16: DataType
DATA_TYPE_INT16: DataType
DATA_TYPE_INT32: DataType
DATA_TYPE_INT64: DataType
DATA_TYPE_BOOL: DataType
DATA_TYPE_FLOAT16: DataType
DATA_TYPE_FLOAT64: DataType
DATA_TYPE_UINT32: DataType
DATA_TYPE_UINT64: DataType
DATA_TYPE_BFLOAT16: DataType
OUTCOME_UNSPECIFIED: Outcome
OUTCOME_APPLIED: Outcome
OUTCOME_STARTED: Outcome
OUTCOME_RESTARTED: Outcome
OUTCOME_KEPT: Outcome
OUTCOME_LATE: Outcome
OUTCOME_FAILED: Outcome

class ListModelsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models", "max_message_bytes")
    MODELS_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[Model]
    max_message_bytes: int
    def __init__(self, models: _Optional[_Iterable[_Union[Model, _Mapping]]] = ..., max_message_bytes: _Optional[int] = ...) -> None: ...

class DescribeModelRequest(_message.Message):
    __slots__ = ("model", "version")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class DescribeModelResponse(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: Model
    def __init__(self, model: _Optional[_Union[Model, _Mapping]] = ...) -> None: ...

class StreamRequest(_message.Message):
    __slots__ = ("commands", "pace")
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    PACE_FIELD_NUMBER: _ClassVar[int]
    commands: _containers.RepeatedCompositeFieldContainer[Command]
    pace: float
    def __init__(self, commands: _Optional[_Iterable[_Union[Command, _Mapping]]] = ..., pace: _Optional[float] = ...) -> None: ...

class StreamResponse(_message.Message):
    __slots__ = ("events",)
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("open", "chunks", "close")
    OPEN_FIELD_NUMBER: _ClassVar[int]
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    open: Open
    chunks: _containers.RepeatedCompositeFieldContainer[Chunk]
    close: Close
    def __init__(self, open: _Optional[_Union[Open, _Mapping]] = ..., chunks: _Optional[_Iterable[_Union[Chunk, _Mapping]]] = ..., close: _Optional[_Union[Close, _Mapping]] = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ("results", "checkpoint")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    checkpoint: Checkpoint
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., checkpoint: _Optional[_Union[Checkpoint, _Mapping]] = ...) -> None: ...

class ListStreamsRequest(_message.Message):
    __slots__ = ("model", "label", "caller", "failing", "lagging", "page_size", "page_token")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    FAILING_FIELD_NUMBER: _ClassVar[int]
    LAGGING_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    model: str
    label: str
    caller: str
    failing: bool
    lagging: bool
    page_size: int
    page_token: str
    def __init__(self, model: _Optional[str] = ..., label: _Optional[str] = ..., caller: _Optional[str] = ..., failing: _Optional[bool] = ..., lagging: _Optional[bool] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListStreamsResponse(_message.Message):
    __slots__ = ("streams", "next_page_token")
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    streams: _containers.RepeatedCompositeFieldContainer[StreamStatus]
    next_page_token: str
    def __init__(self, streams: _Optional[_Iterable[_Union[StreamStatus, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class StreamStatus(_message.Message):
    __slots__ = ("model", "version", "label", "caller", "age_seconds", "idle_seconds", "position", "queued", "lag_seconds", "failures", "last_error", "last_error_age_seconds")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    IDLE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    LAG_SECONDS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    label: str
    caller: str
    age_seconds: float
    idle_seconds: float
    position: int
    queued: int
    lag_seconds: float
    failures: int
    last_error: Failure
    last_error_age_seconds: float
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ..., label: _Optional[str] = ..., caller: _Optional[str] = ..., age_seconds: _Optional[float] = ..., idle_seconds: _Optional[float] = ..., position: _Optional[int] = ..., queued: _Optional[int] = ..., lag_seconds: _Optional[float] = ..., failures: _Optional[int] = ..., last_error: _Optional[_Union[Failure, _Mapping]] = ..., last_error_age_seconds: _Optional[float] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("stream", "open", "chunk", "skip", "reset", "take_checkpoint", "close", "open_piece", "get_state", "set_state")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    TAKE_CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    OPEN_PIECE_FIELD_NUMBER: _ClassVar[int]
    GET_STATE_FIELD_NUMBER: _ClassVar[int]
    SET_STATE_FIELD_NUMBER: _ClassVar[int]
    stream: int
    open: Open
    chunk: Chunk
    skip: Skip
    reset: Reset
    take_checkpoint: TakeCheckpoint
    close: Close
    open_piece: OpenPiece
    get_state: GetState
    set_state: SetState
    def __init__(self, stream: _Optional[int] = ..., open: _Optional[_Union[Open, _Mapping]] = ..., chunk: _Optional[_Union[Chunk, _Mapping]] = ..., skip: _Optional[_Union[Skip, _Mapping]] = ..., reset: _Optional[_Union[Reset, _Mapping]] = ..., take_checkpoint: _Optional[_Union[TakeCheckpoint, _Mapping]] = ..., close: _Optional[_Union[Close, _Mapping]] = ..., open_piece: _Optional[_Union[OpenPiece, _Mapping]] = ..., get_state: _Optional[_Union[GetState, _Mapping]] = ..., set_state: _Optional[_Union[SetState, _Mapping]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("stream", "opened", "result", "failure", "checkpoint", "closed", "notice")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    OPENED_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    stream: int
    opened: Opened
    result: Result
    failure: Failure
    checkpoint: Checkpoint
    closed: Closed
    notice: Notice
    def __init__(self, stream: _Optional[int] = ..., opened: _Optional[_Union[Opened, _Mapping]] = ..., result: _Optional[_Union[Result, _Mapping]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., checkpoint: _Optional[_Union[Checkpoint, _Mapping]] = ..., closed: _Optional[_Union[Closed, _Mapping]] = ..., notice: _Optional[_Union[Notice, _Mapping]] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("model", "version", "initial_state", "seed", "checkpoint", "checkpoint_interval", "resumable", "sample_rate", "channels", "wants_notice", "resume", "label")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    INITIAL_STATE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_INTERVAL_FIELD_NUMBER: _ClassVar[int]
    RESUMABLE_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_RATE_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    WANTS_NOTICE_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    initial_state: _containers.RepeatedCompositeFieldContainer[Tensor]
    seed: int
    checkpoint: bytes
    checkpoint_interval: int
    resumable: bool
    sample_rate: int
    channels: int
    wants_notice: bool
    resume: Resume
    label: str
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ..., initial_state: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., seed: _Optional[int] = ..., checkpoint: _Optional[bytes] = ..., checkpoint_interval: _Optional[int] = ..., resumable: _Optional[bool] = ..., sample_rate: _Optional[int] = ..., channels: _Optional[int] = ..., wants_notice: _Optional[bool] = ..., resume: _Optional[_Union[Resume, _Mapping]] = ..., label: _Optional[str] = ...) -> None: ...

class Resume(_message.Message):
    __slots__ = ("accept", "origin", "next_answer")
    ACCEPT_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    NEXT_ANSWER_FIELD_NUMBER: _ClassVar[int]
    accept: Accept
    origin: bytes
    next_answer: int
    def __init__(self, accept: _Optional[_Union[Accept, str]] = ..., origin: _Optional[bytes] = ..., next_answer: _Optional[int] = ...) -> None: ...

class OpenPiece(_message.Message):
    __slots__ = ("total_bytes", "offset", "data")
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    total_bytes: int
    offset: int
    data: bytes
    def __init__(self, total_bytes: _Optional[int] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("sequence", "inputs", "encoding")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    inputs: _containers.RepeatedCompositeFieldContainer[Tensor]
    encoding: Encoding
    def __init__(self, sequence: _Optional[int] = ..., inputs: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., encoding: _Optional[_Union[Encoding, str]] = ...) -> None: ...

class Skip(_message.Message):
    __slots__ = ("sequence",)
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    def __init__(self, sequence: _Optional[int] = ...) -> None: ...

class Reset(_message.Message):
    __slots__ = ("sequence", "initial_state")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    INITIAL_STATE_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    initial_state: _containers.RepeatedCompositeFieldContainer[Tensor]
    def __init__(self, sequence: _Optional[int] = ..., initial_state: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ...) -> None: ...

class GetState(_message.Message):
    __slots__ = ("sequence", "names")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, sequence: _Optional[int] = ..., names: _Optional[_Iterable[str]] = ...) -> None: ...

class SetState(_message.Message):
    __slots__ = ("sequence", "state")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    state: _containers.RepeatedCompositeFieldContainer[Tensor]
    def __init__(self, sequence: _Optional[int] = ..., state: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ...) -> None: ...

class TakeCheckpoint(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Close(_message.Message):
    __slots__ = ("pad", "inputs", "checkpoint", "discard")
    PAD_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    DISCARD_FIELD_NUMBER: _ClassVar[int]
    pad: bool
    inputs: _containers.RepeatedCompositeFieldContainer[Tensor]
    checkpoint: bool
    discard: bool
    def __init__(self, pad: _Optional[bool] = ..., inputs: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., checkpoint: _Optional[bool] = ..., discard: _Optional[bool] = ...) -> None: ...

class Opened(_message.Message):
    __slots__ = ("version", "next_sequence", "max_message_bytes", "model", "update")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    NEXT_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    version: int
    next_sequence: int
    max_message_bytes: int
    model: Model
    update: OnUpdate
    def __init__(self, version: _Optional[int] = ..., next_sequence: _Optional[int] = ..., max_message_bytes: _Optional[int] = ..., model: _Optional[_Union[Model, _Mapping]] = ..., update: _Optional[_Union[OnUpdate, str]] = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("sequence", "count", "position", "outputs", "update", "state")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    count: int
    position: int
    outputs: _containers.RepeatedCompositeFieldContainer[Tensor]
    update: OnUpdate
    state: _containers.RepeatedCompositeFieldContainer[Tensor]
    def __init__(self, sequence: _Optional[int] = ..., count: _Optional[int] = ..., position: _Optional[int] = ..., outputs: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., update: _Optional[_Union[OnUpdate, str]] = ..., state: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("sequence", "code", "message")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    code: int
    message: str
    def __init__(self, sequence: _Optional[int] = ..., code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class Checkpoint(_message.Message):
    __slots__ = ("next_sequence", "data", "origin")
    NEXT_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    next_sequence: int
    data: bytes
    origin: bytes
    def __init__(self, next_sequence: _Optional[int] = ..., data: _Optional[bytes] = ..., origin: _Optional[bytes] = ...) -> None: ...

class Closed(_message.Message):
    __slots__ = ("code", "message", "checkpoint", "on_update")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    ON_UPDATE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    checkpoint: Checkpoint
    on_update: OnUpdate
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., checkpoint: _Optional[_Union[Checkpoint, _Mapping]] = ..., on_update: _Optional[_Union[OnUpdate, str]] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("name", "version", "fingerprint", "inputs", "outputs", "state", "state_summary", "sample_rate", "unscaled", "stages", "delay")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    STATE_SUMMARY_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_RATE_FIELD_NUMBER: _ClassVar[int]
    UNSCALED_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    fingerprint: str
    inputs: _containers.RepeatedCompositeFieldContainer[TensorSpec]
    outputs: _containers.RepeatedCompositeFieldContainer[TensorSpec]
    state: _containers.RepeatedCompositeFieldContainer[TensorSpec]
    state_summary: str
    sample_rate: int
    unscaled: bool
    stages: _containers.RepeatedCompositeFieldContainer[Stage]
    delay: int
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ..., fingerprint: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[TensorSpec, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[TensorSpec, _Mapping]]] = ..., state: _Optional[_Iterable[_Union[TensorSpec, _Mapping]]] = ..., state_summary: _Optional[str] = ..., sample_rate: _Optional[int] = ..., unscaled: _Optional[bool] = ..., stages: _Optional[_Iterable[_Union[Stage, _Mapping]]] = ..., delay: _Optional[int] = ...) -> None: ...

class Stage(_message.Message):
    __slots__ = ("name", "kind", "detail")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    detail: str
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., detail: _Optional[str] = ...) -> None: ...

class TensorSpec(_message.Message):
    __slots__ = ("name", "type", "shape", "time_axis", "unused", "frame", "overlap_add_hop", "content", "period")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    TIME_AXIS_FIELD_NUMBER: _ClassVar[int]
    UNUSED_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_ADD_HOP_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    PERIOD_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: DataType
    shape: _containers.RepeatedScalarFieldContainer[int]
    time_axis: int
    unused: bool
    frame: Frame
    overlap_add_hop: int
    content: Content
    period: int
    def __init__(self, name: _Optional[str] = ..., type: _Optional[_Union[DataType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., time_axis: _Optional[int] = ..., unused: _Optional[bool] = ..., frame: _Optional[_Union[Frame, _Mapping]] = ..., overlap_add_hop: _Optional[int] = ..., content: _Optional[_Union[Content, str]] = ..., period: _Optional[int] = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("window", "hop", "channels")
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    HOP_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    window: int
    hop: int
    channels: int
    def __init__(self, window: _Optional[int] = ..., hop: _Optional[int] = ..., channels: _Optional[int] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("name", "type", "shape", "data")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: DataType
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, name: _Optional[str] = ..., type: _Optional[_Union[DataType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class EventBlock(_message.Message):
    __slots__ = ("events", "tensors", "encoding", "count")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    events: int
    tensors: _containers.RepeatedCompositeFieldContainer[Tensor]
    encoding: Encoding
    count: int
    def __init__(self, events: _Optional[int] = ..., tensors: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., encoding: _Optional[_Union[Encoding, str]] = ..., count: _Optional[int] = ...) -> None: ...

class SendEventsRequest(_message.Message):
    __slots__ = ("model", "version", "keys", "offsets", "blocks", "sample_rate", "store_id")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_RATE_FIELD_NUMBER: _ClassVar[int]
    STORE_ID_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    keys: _containers.RepeatedScalarFieldContainer[str]
    offsets: _containers.RepeatedScalarFieldContainer[int]
    blocks: _containers.RepeatedCompositeFieldContainer[EventBlock]
    sample_rate: int
    store_id: str
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ..., keys: _Optional[_Iterable[str]] = ..., offsets: _Optional[_Iterable[int]] = ..., blocks: _Optional[_Iterable[_Union[EventBlock, _Mapping]]] = ..., sample_rate: _Optional[int] = ..., store_id: _Optional[str] = ...) -> None: ...

class SendEventsResponse(_message.Message):
    __slots__ = ("outcomes", "positions", "blocks", "failures", "store_id")
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    STORE_ID_FIELD_NUMBER: _ClassVar[int]
    outcomes: _containers.RepeatedScalarFieldContainer[Outcome]
    positions: _containers.RepeatedScalarFieldContainer[int]
    blocks: _containers.RepeatedCompositeFieldContainer[EventBlock]
    failures: _containers.RepeatedCompositeFieldContainer[Failure]
    store_id: str
    def __init__(self, outcomes: _Optional[_Iterable[_Union[Outcome, str]]] = ..., positions: _Optional[_Iterable[int]] = ..., blocks: _Optional[_Iterable[_Union[EventBlock, _Mapping]]] = ..., failures: _Optional[_Iterable[_Union[Failure, _Mapping]]] = ..., store_id: _Optional[str] = ...) -> None: ...

class KeyState(_message.Message):
    __slots__ = ("key", "state", "offset", "position", "checkpoint")
    KEY_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    key: str
    state: _containers.RepeatedCompositeFieldContainer[Tensor]
    offset: int
    position: int
    checkpoint: bytes
    def __init__(self, key: _Optional[str] = ..., state: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., offset: _Optional[int] = ..., position: _Optional[int] = ..., checkpoint: _Optional[bytes] = ...) -> None: ...

class GetKeysRequest(_message.Message):
    __slots__ = ("model", "version", "keys")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    keys: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ..., keys: _Optional[_Iterable[str]] = ...) -> None: ...

class GetKeysResponse(_message.Message):
    __slots__ = ("states",)
    STATES_FIELD_NUMBER: _ClassVar[int]
    states: _containers.RepeatedCompositeFieldContainer[KeyState]
    def __init__(self, states: _Optional[_Iterable[_Union[KeyState, _Mapping]]] = ...) -> None: ...

class SetKeysRequest(_message.Message):
    __slots__ = ("model", "version", "states")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    states: _containers.RepeatedCompositeFieldContainer[KeyState]
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ..., states: _Optional[_Iterable[_Union[KeyState, _Mapping]]] = ...) -> None: ...

class SetKeysResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DeleteKeysRequest(_message.Message):
    __slots__ = ("model", "keys")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    model: str
    keys: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, model: _Optional[str] = ..., keys: _Optional[_Iterable[str]] = ...) -> None: ...

class DeleteKeysResponse(_message.Message):
    __slots__ = ("deleted",)
    DELETED_FIELD_NUMBER: _ClassVar[int]
    deleted: int
    def __init__(self, deleted: _Optional[int] = ...) -> None: ...

class ListKeysRequest(_message.Message):
    __slots__ = ("model", "prefix", "page_token")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    model: str
    prefix: str
    page_token: str
    def __init__(self, model: _Optional[str] = ..., prefix: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListKeysResponse(_message.Message):
    __slots__ = ("keys", "next_page_token")
    KEYS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    keys: _containers.RepeatedScalarFieldContainer[str]
    next_page_token: str
    def __init__(self, keys: _Optional[_Iterable[str]] = ..., next_page_token: _Optional[str] = ...) -> None: ...
