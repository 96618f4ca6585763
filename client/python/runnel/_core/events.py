"""The events of one keyed call, from the user's arrays to requests and back to results."""

from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from grpc import StatusCode
from numpy.typing import ArrayLike, NDArray

from runnel._core.codec import Codec, read_events, read_tensor
from runnel._core.encoder import Form
from runnel.errors import DataLossError, InvalidArgumentError, RunnelError, error_for
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Chunks, KeyedResult, Outcome

Key: TypeAlias = str | int | np.integer[Any]

_OUTCOMES: dict[int, Outcome] = {
    pb.OUTCOME_APPLIED: "applied",
    pb.OUTCOME_STARTED: "started",
    pb.OUTCOME_RESTARTED: "restarted",
    pb.OUTCOME_KEPT: "kept",
}
_WORTH_REPEATING = (StatusCode.UNAVAILABLE, StatusCode.ABORTED)
_LONGEST_KEY = 256


class _Block(NamedTuple):
    """Events of one form."""

    events: list[int]
    form: Form
    tensors: tuple[NDArray[np.uint8], ...]
    """A row of bytes for each event."""

    def take(self, rows: slice | list[int]) -> "_Block":
        events = self.events[rows] if isinstance(rows, slice) else [self.events[i] for i in rows]
        return _Block(events, self.form, tuple(tensor[rows] for tensor in self.tensors))


def key_text(key: object) -> str:
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        return str(key)
    if not isinstance(key, str):
        raise InvalidArgumentError(f"key {key!r:.40} is neither text nor an integer")
    try:
        size = len(key.encode())
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"key {key!r:.40} is not valid Unicode") from None
    if size > _LONGEST_KEY:
        raise InvalidArgumentError(f"key {key!r:.40} has {size} bytes; the limit is {_LONGEST_KEY}")
    return str(key)


def key_texts(keys: Key | Iterable[Key]) -> list[str]:
    return [key_text(key) for key in ([keys] if isinstance(keys, str | int | np.integer) else keys)]


class Events:
    def __init__(
        self, codec: Codec, keys: Iterable[Key], chunks: Chunks, offsets: ArrayLike | None
    ) -> None:
        if isinstance(keys, str | bytes):
            raise InvalidArgumentError("expected a list of keys, with one for each event")
        self._codec = codec
        self._keys: list[Any] = keys.tolist() if isinstance(keys, np.ndarray) else list(keys)
        count = len(self._keys)
        self._offsets = None if offsets is None else _as_offsets(offsets, count)
        self._results: dict[int, KeyedResult] = {}
        self._check_keys()
        self._waiting = deque(self._without(self._encode(chunks), self._results))
        self._sent: list[_Block] = []
        self.any_applied = False

    @property
    def results(self) -> list[KeyedResult]:
        return [self._results[event] for event in range(len(self._keys))]

    def next_request(self, most_events: int, most_bytes: int) -> pb.SendEventsRequest | None:
        """The next events in order, and at least one."""
        self._sent, request = [], pb.SendEventsRequest()
        while self._waiting and most_events > 0 and most_bytes > 0:
            block = self._waiting.popleft()
            each = _LONGEST_KEY + sum(tensor.shape[1] for tensor in block.tensors)
            count = min(most_events, most_bytes // each)
            if count == 0 and self._sent:
                self._waiting.appendleft(block)
                break
            if (count := max(count, 1)) < len(block.events):
                self._waiting.appendleft(block.take(slice(count, None)))
                block = block.take(slice(count))
            most_events -= len(block.events)
            most_bytes -= len(block.events) * each
            self._sent.append(block)
            self._write(block, request)
        return request if self._sent else None

    def take_response(self, response: pb.SendEventsResponse, may_repeat: bool) -> bool:
        """Returns whether some of its events are to go again."""
        events = [event for block in self._sent for event in block.events]
        errors = {each.sequence: error_for(each.code, each.message) for each in response.failures}
        keys, results, again = self._keys, self._results, set()
        try:
            applied = zip(response.positions[:], self._outputs(response.blocks), strict=True)
            for place, (event, number) in enumerate(zip(events, response.outcomes, strict=True)):
                if outcome := _OUTCOMES.get(number):
                    results[event] = KeyedResult(keys[event], outcome, *next(applied))
                elif number == pb.OUTCOME_LATE:
                    results[event] = KeyedResult(keys[event], "late", None, {})
                else:
                    self._fail(event, errors[place])
                    if may_repeat and errors[place].code in _WORTH_REPEATING:
                        again.add(event)
        except (KeyError, StopIteration, ValueError) as error:
            raise DataLossError(f"a server's results do not fit the events: {error!r}") from None
        self.any_applied |= bool(response.positions)
        if again:
            self._waiting.extendleft(reversed([*self._without(self._sent, set(events) - again)]))
        return bool(again)

    def fail_rest(self, error: RunnelError) -> None:
        for block in (*self._sent, *self._waiting):
            for event in block.events:
                self._fail(event, error)

    def _fail(self, event: int, error: RunnelError) -> None:
        self._results[event] = KeyedResult(str(self._keys[event]), "failed", None, {}, error)

    def _check_keys(self) -> None:
        for event, key in enumerate(self._keys):
            if type(key) is str and key.isascii() and len(key) <= _LONGEST_KEY:
                continue
            try:
                self._keys[event] = key_text(key)
            except InvalidArgumentError as error:
                self._fail(event, error)

    def _encode(self, chunks: Chunks) -> list[_Block]:
        count = len(self._keys)
        if isinstance(chunks, Mapping):
            columns = {name: _as_column(column, count) for name, column in chunks.items()}
            rows: Iterable[Any] = ({k: v[i] for k, v in columns.items()} for i in range(count))
            whole = self._codec.encoder.encode_columns(columns)
        else:
            rows = _as_column(chunks, count)
            whole = self._codec.encoder.encode_columns(rows)
        if whole is not None and count > 0:
            return [_Block([*range(count)], whole[0], tuple(_rows(a, count) for a in whole[1]))]

        encoded = []
        for event, chunk in enumerate(rows):
            try:
                encoded.append((event, *self._codec.encoder.encode(chunk)))
            except InvalidArgumentError as error:
                self._fail(event, error)
        blocks = []
        for form, group in groupby(encoded, key=lambda each: each[1]):
            events, _, arrays = zip(*group, strict=True)
            joined = (b"".join(map(_bytes, column)) for column in zip(*arrays, strict=True))
            blocks.append(_Block([*events], form, tuple(_rows(a, len(events)) for a in joined)))
        return blocks

    @staticmethod
    def _without(blocks: list[_Block], unwanted: Container[int]) -> Iterator[_Block]:
        for block in blocks:
            rows = [row for row, event in enumerate(block.events) if event not in unwanted]
            if rows:
                yield block if len(rows) == len(block.events) else block.take(rows)

    def _write(self, block: _Block, request: pb.SendEventsRequest) -> None:
        request.keys.extend([self._keys[event] for event in block.events])
        if self._offsets is not None:
            request.offsets.extend([self._offsets[event] for event in block.events])
        tensors = [
            pb.Tensor(**header._asdict(), data=tensor.tobytes())
            for header, tensor in zip(block.form.tensors, block.tensors, strict=True)
        ]
        request.blocks.add(events=len(block.events), tensors=tensors, encoding=block.form.encoding)

    def _outputs(self, blocks: Iterable[pb.EventBlock]) -> Iterator[dict[str, Any]]:
        texts = {spec.name for spec in self._codec.model.outputs if spec.content == "events"}
        for block in blocks:
            outputs: list[dict[str, Any]] = [{} for _ in range(block.events)]
            for tensor in block.tensors:
                name = tensor.name
                rows = read_tensor(tensor.data, tensor.type).reshape(block.events, *tensor.shape)
                values: Iterable[Any] = rows if tensor.shape else map(np.asarray, rows)
                if name in texts:
                    values = (read_events(row.tobytes()) for row in rows)
                for each, value in zip(outputs, values, strict=True):
                    each[name] = value
            yield from outputs


def _as_column(values: Any, count: int) -> Any:
    if hasattr(values, "__array__"):
        values = np.atleast_1d(values)
    elif not isinstance(values, list):
        values = list(values)
    if len(values) != count:
        raise InvalidArgumentError(f"got {count} keys and {len(values)} chunks; expected as many")
    return values


def _as_offsets(offsets: ArrayLike, count: int) -> list[int]:
    array = np.asarray(offsets)
    if array.shape != (count,):
        raise InvalidArgumentError(f"got {count} keys and {array.size} offsets; expected as many")
    if array.dtype.kind == "M" and not np.isnat(array).any():
        # One unit, so that offsets from arrays of different units still compare.
        array = array.astype("datetime64[ns]").view(np.int64)
    if array.dtype.kind in "iuf":
        with np.errstate(invalid="ignore"):
            whole = array.astype(np.int64)
        if np.array_equal(whole, array):
            return [*whole.tolist()]
    raise InvalidArgumentError("offsets must be whole numbers that fit int64, or datetime64")


def _bytes(array: NDArray[Any] | bytes) -> bytes:
    return array if isinstance(array, bytes) else array.tobytes()


def _rows(data: NDArray[Any] | bytes, count: int) -> NDArray[np.uint8]:
    flat = np.frombuffer(_bytes(data), np.uint8)
    return flat.reshape(count, flat.size // count)
