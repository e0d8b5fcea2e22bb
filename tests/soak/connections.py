"""A caller's connections to one front of single coordinators, which may be stopped under it."""

import contextlib
import random
from typing import Iterator

from harness import BIN, Cluster
from harness.kmip import Endpoint, Kmip
from harness.rpc import Client
from soak.clients import HttpClient, JsonClient, LibraryClient, TransitClient
from soak.servers import Coordinator, Servers
from soak.tally import Counted, Unanswered

NEW_CONNECTION_SHARE = 0.05


class Interrupted(Exception):
    """A call got no answer from a coordinator that the soak had stopped."""


def connect(cluster: Cluster, front: str, number: int, token: str):
    match front:
        case "libkeymill":
            return LibraryClient(BIN.parent, cluster.address(coordinator=number), token)
        case "gRPC":
            return Client(cluster.front("grpc", number), token)
        case "Transit":
            return TransitClient(cluster.front("vault", number), token)
        case "JSON API":
            return JsonClient(cluster.front("vault", number), token)
        case "console":
            return HttpClient(cluster.front("vault", number))
        case "KMIP":
            return Kmip(Endpoint.of(cluster, number))
    raise ValueError(f"there is no front named {front}")


@contextlib.contextmanager
def excusing_stop(client: Counted, coordinator: Coordinator) -> Iterator[None]:
    try:
        yield
    except Unanswered as error:
        if error.client is not client or not coordinator.is_stopped:
            raise
        client.tally.add(client.tally.interrupted, client.front)
        raise Interrupted from error


@contextlib.contextmanager
def new_connection(servers: Servers, front: str, coordinator: Coordinator, token: str) -> Iterator[Counted]:
    client = Counted(connect(servers.cluster, front, coordinator.number, token), front, servers.tally)
    with contextlib.closing(client), excusing_stop(client, coordinator):
        yield client


class Connections:
    """They have the admin token. Most last as long as their coordinator, and some for one use: either could leak."""

    def __init__(self, servers: Servers, front: str) -> None:
        self.servers, self.front = servers, front
        self._kept: dict[Coordinator, Counted] = {}

    @contextlib.contextmanager
    def use(self, rng: random.Random) -> Iterator[Counted]:
        cluster, coordinator = self.servers.cluster, rng.choice(self.servers.running_coordinators())
        if rng.random() < NEW_CONNECTION_SHARE:
            with new_connection(self.servers, self.front, coordinator, cluster.token) as client:
                yield client
            return

        for stopped in [each for each in self._kept if each.is_stopped]:
            self._kept.pop(stopped).close()
        if coordinator not in self._kept:
            client = connect(cluster, self.front, coordinator.number, cluster.token)
            self._kept[coordinator] = Counted(client, self.front, self.servers.tally)
        with excusing_stop(self._kept[coordinator], coordinator):
            try:
                yield self._kept[coordinator]
            except Unanswered:
                self._kept.pop(coordinator).close()  # The answer may still come, and be taken for the next call's.
                raise
