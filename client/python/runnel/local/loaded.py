"""What the streams of a loaded model share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from runnel._core.codec import codec_for, describe
from runnel._core.encoder import Encoder
from runnel.errors import ClosedError, InvalidArgumentError
from runnel.keyed import Keyed
from runnel.local.engine import require_engine
from runnel.local.keys import LocalKeyService
from runnel.local.keywords import spell
from runnel.local.pace import Pace
from runnel.options import Encoding, KeyedOptions, StreamOptions
from runnel.v1 import runnel_pb2 as pb

if TYPE_CHECKING:
    import _runnel_engine as engine


class Loaded:
    def __init__(self, path: str | os.PathLike[str], keywords: Mapping[str, Any]) -> None:
        require_engine()
        import _runnel_engine as engine

        if b"\0" in os.fsencode(path):
            raise InvalidArgumentError(f"the path {path!r} holds a null character")
        self.native = engine.Model.load(os.fsencode(path), spell(keywords, engine.KEYWORDS))
        self._description = pb.Model(**self.native.describe())
        self.model = describe(self._description)
        self.pace = Pace()
        self.closed = False
        self._keys = LocalKeyService(self.native, self.model.version)

    def __str__(self) -> str:
        return f"{self.model.name}, closed" if self.closed else self.native.report().rstrip()

    def encoder(self, encoding: Encoding | None, channels: int) -> Encoder:
        return codec_for(self._description, encoding, channels).encoder

    def open(self, encoder: Encoder, options: StreamOptions) -> engine.Stream:
        return self.native.open(
            encoder.encode_state(options.get("initial_state") or {}),
            options.get("seed"),
            options.get("checkpoint") or b"",
            options.get("sample_rate") or 0,
            options.get("channels") or 0,
        )

    def keyed(self, options: KeyedOptions) -> Keyed:
        self.check_open()
        return Keyed(self._keys, self._description, options, owner=self)

    def check_open(self) -> None:
        if self.closed:
            raise ClosedError("the model is closed")

    def close(self) -> None:
        self.closed = True
        self._keys.close()
        self.native.close()
