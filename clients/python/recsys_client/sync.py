"""The blocking client."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, Self

import grpc

from recsys_api.v1.admin_pb2_grpc import AdminServiceStub
from recsys_api.v1.catalog_pb2_grpc import CatalogServiceStub
from recsys_api.v1.feedback_pb2_grpc import FeedbackServiceStub
from recsys_api.v1.matching_pb2_grpc import MatchingServiceStub
from recsys_api.v1.replacement_pb2_grpc import ReplacementServiceStub
from recsys_api.v1.selection_pb2_grpc import SelectionServiceStub
from recsys_client.chunks import Request, Response, join, locate, split
from recsys_client.connection import CHANNEL_OPTIONS, DEFAULT_TIMEOUT, CallDefaults, Tls


@dataclass(frozen=True)
class Unary(Generic[Request, Response]):
    """A method with one response. A large batch goes as several calls, each with `timeout`."""

    _call: "grpc.UnaryUnaryMultiCallable[Request, Response]"
    _defaults: CallDefaults

    def __call__(
        self, request: Request, *, timeout: float | None = None, request_id: str | None = None
    ) -> Response:
        timeout = self._defaults.timeout if timeout is None else timeout
        metadata = self._defaults.metadata(request_id)
        responses = []
        for start, chunk in split(request):
            try:
                responses.append(self._call(chunk, timeout=timeout, metadata=metadata))
            except grpc.RpcError as error:
                locate(error, start)
                raise
        return join(responses)


@dataclass(frozen=True)
class Stream(Generic[Request, Response]):
    """A method with one response for each request. It has no deadline unless given one."""

    _call: "grpc.StreamStreamMultiCallable[Request, Response]"
    _defaults: CallDefaults

    def __call__(
        self,
        requests: Iterable[Request],
        *,
        timeout: float | None = None,
        request_id: str | None = None,
    ) -> Iterator[Response]:
        metadata = self._defaults.metadata(request_id)
        return self._call(iter(requests), timeout=timeout, metadata=metadata)


class Client:
    """A connection to `unix:PATH` or `HOST:PORT`, which threads may share.

    A failed call raises `grpc.RpcError`.
    """

    def __init__(
        self,
        address: str,
        *,
        tls: Tls | None = None,
        token: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        defaults = CallDefaults.checked(address, tls, token, timeout)
        if tls is None:
            self.channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        else:
            self.channel = grpc.secure_channel(address, tls.credentials(), CHANNEL_OPTIONS)

        matching = MatchingServiceStub(self.channel)
        self.match_offers = Unary(matching.MatchOffers, defaults)
        self.score_offers = Unary(matching.ScoreOffers, defaults)
        self.stream_match_offers = Stream(matching.StreamMatchOffers, defaults)

        replacement = ReplacementServiceStub(self.channel)
        self.get_replacements = Unary(replacement.GetReplacements, defaults)
        self.batch_get_replacements = Unary(replacement.BatchGetReplacements, defaults)
        self.score_replacement = Unary(replacement.ScoreReplacement, defaults)
        self.stream_get_replacements = Stream(replacement.StreamGetReplacements, defaults)

        selection = SelectionServiceStub(self.channel)
        self.complete_set = Unary(selection.CompleteSet, defaults)
        self.prefill_set = Unary(selection.PrefillSet, defaults)
        self.score_set = Unary(selection.ScoreSet, defaults)
        self.stream_complete_set = Stream(selection.StreamCompleteSet, defaults)
        self.stream_prefill_set = Stream(selection.StreamPrefillSet, defaults)
        self.stream_score_set = Stream(selection.StreamScoreSet, defaults)

        catalog = CatalogServiceStub(self.channel)
        self.upsert_products = Unary(catalog.UpsertProducts, defaults)
        self.get_product = Unary(catalog.GetProduct, defaults)
        self.delete_products = Unary(catalog.DeleteProducts, defaults)
        self.set_availability = Unary(catalog.SetAvailability, defaults)

        self.record_feedback = Unary(FeedbackServiceStub(self.channel).RecordFeedback, defaults)

        admin = AdminServiceStub(self.channel)
        self.get_status = Unary(admin.GetStatus, defaults)
        self.list_plugins = Unary(admin.ListPlugins, defaults)
        self.reload = Unary(admin.Reload, defaults.for_reload())
        self.forget_clients = Unary(admin.ForgetClients, defaults)

    def close(self) -> None:
        """Close the connection, and cancel the calls that are under way."""
        self.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
