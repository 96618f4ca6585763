"""State by key, for events that come with no stream."""

from __future__ import annotations

import asyncio
import builtins
import functools
import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from runnel._core.backoff import Backoff
from runnel._core.codec import codec_for, read_tensor
from runnel._core.encoder import check_encoding
from runnel._core.events import Events, Key, key_text, key_texts
from runnel._core.key_service import KeyService
from runnel.errors import DataLossError, RunnelError
from runnel.options import KeyedOptions
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Chunks, KeyedResult, KeyState, Model

# Well within a server's default limits.
_REQUEST_BYTES = 4 << 20
_REQUEST_KEYS = 8192


class Keyed:
    """The keys of one model. A key is text, or an integer's digits. Safe to use from any thread."""

    def __init__(
        self, service: KeyService, model: pb.Model, options: KeyedOptions, owner: object
    ) -> None:
        if unknown := options.keys() - KeyedOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword arguments {sorted(unknown)}")
        check_encoding(options.get("encoding"))
        self._service = service
        # The client or the model, which must not be freed first.
        self._owner = owner
        self._name, self._version = model.name, options.get("version")
        self._sample_rate = options.get("sample_rate")
        self._codec = codec_for(model, options.get("encoding"))
        self._store_id = ""

    @property
    def model(self) -> Model:
        """As it was when this object was made."""
        return self._codec.model

    def send(
        self, keys: Iterable[Key], chunks: Chunks, *, offsets: ArrayLike | None = None
    ) -> builtins.list[KeyedResult]:
        """One result for each event. A key's events run in order, and a bad one fails alone.

        An event whose offset is at or below its key's last is late, and is not applied. So with
        `offsets`, events are sent again until a replica has them. Without, they go once.

        Raises if no event is known to have been applied. DataLossError says, once, that the store
        has lost its contents since the last call.
        """
        events = Events(self._codec, keys, chunks, offsets)
        deadline = time.monotonic() + self._service.patience
        backoff = Backoff()
        while request := events.next_request(_REQUEST_KEYS, _REQUEST_BYTES):
            try:
                response = self._send(request, repeatable=offsets is not None)
            except RunnelError as error:
                if not events.any_applied:
                    raise
                events.fail_rest(error)
                break
            may_repeat = offsets is not None and time.monotonic() < deadline
            if events.take_response(response, may_repeat):
                time.sleep(backoff.next())
        return events.results

    def get(self, keys: Key | Iterable[Key]) -> dict[str, KeyState]:
        """Of those that exist."""
        states = {}
        for part in self._parts(key_texts(keys)):
            request = pb.GetKeysRequest(model=self._name, version=self._version, keys=part)
            for each in self._service.call("GetKeys", request, pb.GetKeysResponse).states:
                tensors = {t.name: read_tensor(t.data, t.type).reshape(t.shape) for t in each.state}
                offset = each.offset if each.HasField("offset") else None
                states[each.key] = KeyState(tensors, offset, each.position, each.checkpoint)
        return states

    def set(
        self,
        states: Mapping[Any, Mapping[str, ArrayLike] | KeyState],
        *,
        offsets: Mapping[Any, int] | None = None,
    ) -> None:
        """Starts keys anew from some or all of their state, or puts back what `get` gave.

        A key keeps its last offset unless one is given.
        """
        messages = {}
        for key, state in states.items():
            if isinstance(state, KeyState):
                message = pb.KeyState(checkpoint=state.checkpoint, offset=state.offset)
            else:
                message = pb.KeyState(state=self._codec.state(state))
            if offsets is not None and key in offsets:
                message.offset = offsets[key]
            message.key = key_text(key)
            messages[message.key] = message
        for part in self._parts([*messages]):
            given = [messages[key] for key in part]
            request = pb.SetKeysRequest(model=self._name, version=self._version, states=given)
            self._service.call("SetKeys", request, pb.SetKeysResponse)

    def delete(self, keys: Key | Iterable[Key]) -> int:
        """Forgets their state and offsets. Returns how many existed."""
        requests = (
            pb.DeleteKeysRequest(model=self._name, keys=p) for p in self._parts(key_texts(keys))
        )
        return sum(
            self._service.call("DeleteKeys", request, pb.DeleteKeysResponse).deleted
            for request in requests
        )

    def list(self, prefix: str = "") -> builtins.list[str]:
        """The keys that start with `prefix`, sorted."""
        keys: builtins.set[str] = set()
        request = pb.ListKeysRequest(model=self._name, prefix=prefix)
        while True:
            page = self._service.call("ListKeys", request, pb.ListKeysResponse)
            keys.update(page.keys)
            request.page_token = page.next_page_token
            if not page.next_page_token:
                return sorted(keys)

    def _send(self, request: pb.SendEventsRequest, repeatable: bool) -> pb.SendEventsResponse:
        request.MergeFrom(
            pb.SendEventsRequest(
                model=self._name,
                version=self._version,
                sample_rate=self._sample_rate,
                store_id=self._store_id,
            )
        )
        try:
            response = self._service.call("SendEvents", request, pb.SendEventsResponse, repeatable)
        except DataLossError:
            self._store_id = ""
            raise
        self._store_id = response.store_id
        return response

    def _parts(self, keys: builtins.list[str]) -> Iterable[builtins.list[str]]:
        specs = (*self.model.state, *(spec for spec in self.model.inputs if spec.frame))
        state_bytes = sum(8 * math.prod(size or 1 for size in spec.shape) for spec in specs)
        size = max(_REQUEST_BYTES // (state_bytes + 512), 1)
        return (keys[start : start + size] for start in range(0, len(keys), size))


class AsyncKeyed:
    """The same for asyncio. Events are applied even if the wait for their results is cancelled."""

    def __init__(self, open_: Callable[[], Keyed]) -> None:
        self._keyed = functools.cache(open_)

    async def send(
        self, keys: Iterable[Key], chunks: Chunks, *, offsets: ArrayLike | None = None
    ) -> builtins.list[KeyedResult]:
        return await asyncio.to_thread(lambda: self._keyed().send(keys, chunks, offsets=offsets))

    async def get(self, keys: Key | Iterable[Key]) -> dict[str, KeyState]:
        return await asyncio.to_thread(lambda: self._keyed().get(keys))

    async def set(
        self,
        states: Mapping[Any, Mapping[str, ArrayLike] | KeyState],
        *,
        offsets: Mapping[Any, int] | None = None,
    ) -> None:
        await asyncio.to_thread(lambda: self._keyed().set(states, offsets=offsets))

    async def delete(self, keys: Key | Iterable[Key]) -> int:
        return await asyncio.to_thread(lambda: self._keyed().delete(keys))

    async def list(self, prefix: str = "") -> builtins.list[str]:
        return await asyncio.to_thread(lambda: self._keyed().list(prefix))
