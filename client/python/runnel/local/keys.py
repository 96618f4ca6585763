"""The keys of a loaded model, in this process's memory."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from runnel._core.dial import Response
from runnel.errors import ClosedError, NotFoundError
from runnel.v1 import runnel_pb2 as pb

if TYPE_CHECKING:
    import _runnel_engine as engine


class LocalKeyService:
    """Answers the requests that a server would get. Nothing here passes, so nothing is repeated."""

    patience = 0.0

    def __init__(self, model: "engine.Model", version: int) -> None:
        self._keys: engine.Keys | None = model.keys()
        self._version = version

    def call(
        self, method: str, request: Message, kind: type[Response], repeatable: bool = True
    ) -> Response:
        return kind(**self._fields(request))

    def close(self) -> None:
        self._keys = None

    def _fields(self, request: Message) -> dict[str, Any]:
        if (keys := self._keys) is None:
            raise ClosedError("the model is closed")
        if isinstance(request, pb.DeleteKeysRequest):
            return {"deleted": keys.delete(request.keys[:])}
        if isinstance(request, pb.ListKeysRequest):
            return keys.list(request.prefix, request.page_token)
        assert isinstance(request, pb.SendEventsRequest | pb.GetKeysRequest | pb.SetKeysRequest)
        if request.HasField("version") and request.version != self._version:
            raise NotFoundError(f"the model is version {self._version}, not {request.version}")
        if isinstance(request, pb.GetKeysRequest):
            return {"states": keys.get(request.keys[:])}
        if isinstance(request, pb.SetKeysRequest):
            keys.set(
                [
                    (
                        s.key,
                        _plain(s.state),
                        s.checkpoint,
                        s.offset if s.HasField("offset") else None,
                    )
                    for s in request.states
                ]
            )
            return {}
        blocks = [(b.events, b.encoding, _plain(b.tensors)) for b in request.blocks]
        return keys.send(request.keys[:], request.offsets[:], blocks, request.sample_rate)


def _plain(tensors: Iterable[pb.Tensor]) -> list["engine.PlainTensor"]:
    return [(tensor.name, tensor.type, tensor.shape[:], tensor.data) for tensor in tensors]
