"""A client, which the blocking and the asyncio ones are written on."""

from collections.abc import Sequence
from copy import copy
from functools import partial

from runnel._core import fork
from runnel._core.codec import codec_for, describe
from runnel._core.dial import Dialer
from runnel._core.handle import Handle, check_options
from runnel._core.journal import Journal
from runnel._core.key_service import RemoteKeyService
from runnel._core.remote_handle import RemoteHandle
from runnel._core.router import Router
from runnel._core.session import Terms
from runnel._core.stream_list import list_streams
from runnel._core.unary import UnaryCaller
from runnel.errors import (
    ForkError,
)
from runnel.keyed import Keyed
from runnel.options import ConnectOptions, KeyedOptions, StreamFilter, StreamOptions
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Model, StreamStatus


class Service:
    """Every call waits for a server. Safe to use from any thread."""

    def __init__(self, addresses: str | Sequence[str], options: ConnectOptions) -> None:
        names = addresses.split(",") if isinstance(addresses, str) else addresses
        self._dialer = dialer = Dialer([name.strip() for name in names], **options)
        self._unary = UnaryCaller(dialer)
        self.router = Router(dialer)
        self._keys = RemoteKeyService(dialer, self.router)
        fork.register(self.router, (self._unary, self._keys))
        try:
            self.models()
            self.router.start()
        except BaseException:
            self.router.stop()
            raise

    def __del__(self) -> None:
        # The threads refer only to the router. There is none if the options were wrong.
        if hasattr(self, "router"):
            self.router.stop()

    @property
    def resumes(self) -> int:
        return self.router.resumes

    def models(self) -> list[Model]:
        self._check_open()
        response = self._unary.call("ListModels", pb.ListModelsRequest(), pb.ListModelsResponse)
        return [describe(model) for model in response.models]

    def describe(self, model: str, version: int | None) -> Model:
        return describe(self._fetch(model, version))

    def list_streams(self, filters: StreamFilter) -> list[StreamStatus]:
        self._check_open()
        return list_streams(self._dialer, filters)

    def keyed(self, model: str, options: KeyedOptions) -> Keyed:
        return Keyed(self._keys, self._fetch(model, options.get("version")), options, owner=self)

    def open(self, model: str, options: StreamOptions) -> Handle:
        check_options(options)
        interval = options.get("checkpoint_interval", 32)
        timeout, encoding = options.get("chunk_timeout"), options.get("encoding")
        self._check_open()
        state = []
        if initial_state := options.get("initial_state"):
            state = codec_for(self._fetch(model, options.get("version")), None).state(initial_state)
        opening = pb.Open(
            model=model,
            version=options.get("version"),
            initial_state=state,
            seed=options.get("seed"),
            checkpoint=options.get("checkpoint"),
            resumable=interval > 0,
            wants_notice=True,
            sample_rate=options.get("sample_rate"),
            channels=options.get("channels"),
            label=options.get("label"),
        )
        terms = Terms(
            model, encoding, options.get("allow_restart", True), timeout, opening.channels
        )
        session = self.router.new_session(Journal(opening, interval), terms)
        handle = RemoteHandle(self.router, session, options, partial(self.open, model))
        try:
            self.router.admit(session)
            session.opened.result()
        except BaseException:
            handle.abandon()
            raise
        return handle

    def close(self) -> None:
        if not isinstance(self.router.ending, ForkError):
            self.router.stop()
            self.router.join()
            self._unary.close()
            self._keys.close()

    def _check_open(self) -> None:
        if self.router.ending is not None:
            raise copy(self.router.ending)

    def _fetch(self, model: str, version: int | None) -> pb.Model:
        self._check_open()
        request = pb.DescribeModelRequest(model=model, version=version)
        return self._unary.call("DescribeModel", request, pb.DescribeModelResponse).model
