"""One Chromium for the whole run, and a new tab for each test. A test fails if its page logs an error."""

import contextlib
from typing import Callable, Iterator

import pytest

from harness import Cluster, unique
from harness.browser import Console, start_chromium


@pytest.fixture(scope="session")
def chromium():
    driver = start_chromium()
    yield driver
    driver.quit()


@pytest.fixture
def make_console(chromium) -> Iterator[Callable[[Cluster], Console]]:
    opened: list[Console] = []
    with contextlib.ExitStack() as stack:
        def make(cluster: Cluster) -> Console:
            opened.append(Console(chromium, cluster))
            stack.callback(opened[-1].close)
            return opened[-1]
        yield make
        assert [complaint for console in opened for complaint in console.complaints()] == []


@pytest.fixture
def console(make_console, cluster) -> Console:
    return make_console(cluster)


@pytest.fixture
def namespace(api) -> str:
    """An empty one, so that a test knows all that a list has."""
    return api.CreateNamespace(name=unique("ns")).namespace.name


@pytest.fixture
def admin(cluster, namespace):
    """A gRPC client in that namespace."""
    return cluster.grpc(namespace=namespace)
