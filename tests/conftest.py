"""Fixtures for every suite. Whatever they start, they stop, and a failed test's report ends with the servers' logs."""

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import Callable, Iterator

import pytest

pytest.register_assert_rewrite("harness")

from harness import BIN, REPO, Cluster, KubeApiServer, Process, run, shared_dir, unique  # noqa: E402
from harness import sanitizers  # noqa: E402
from harness.cluster_templates import fill_from_template  # noqa: E402
from harness.kmip import Endpoint, Kmip, new_client  # noqa: E402
from harness.pkcs11_tenant import Tenant  # noqa: E402

LOG_TAIL_CHARACTERS = 3000
live_clusters: list[Cluster] = []


def cluster_factory() -> Iterator[Callable[..., Cluster]]:
    with contextlib.ExitStack() as stack:
        def make(*options: object, start: bool = True, **sizes: int) -> Cluster:
            cluster = Cluster(*options, **sizes)
            live_clusters.append(cluster)
            stack.callback(live_clusters.remove, cluster)
            stack.callback(cluster.destroy)
            if start:
                fill_from_template(cluster)
                cluster.up()
                cluster.wait_for_join_record()
            return cluster
        yield make


# make_cluster("--softhsm", workers=2, coordinators=2): a cluster that the test may break. The options go to dev up.
# With start=False its folder is not there yet, and the test calls `up` itself.
make_cluster = pytest.fixture(cluster_factory, name="make_cluster")
make_module_cluster = pytest.fixture(cluster_factory, name="make_module_cluster", scope="module")
make_session_cluster = pytest.fixture(cluster_factory, name="make_session_cluster", scope="session")


@pytest.fixture(scope="session")
def cluster(make_session_cluster) -> Cluster:
    """Two workers and a coordinator that all tests share: use unique names, and stop or break nothing."""
    return make_session_cluster("--kmip", workers=2)


@pytest.fixture(scope="session")
def api(cluster):
    """A gRPC client of the shared cluster, with the admin token."""
    return cluster.grpc()


@pytest.fixture
def kmip(cluster) -> Iterator[Kmip]:
    """A KMIP 1.4 client of the shared cluster that may do everything. It sees the objects of other tests."""
    with Kmip(Endpoint.of(cluster)) as client:
        yield client


@pytest.fixture
def make_kmip(cluster) -> Iterator[Callable[..., Kmip]]:
    """make_kmip(grants, scope=...): a client of the shared cluster with its own role. See harness.kmip.new_client."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(new_client(cluster, *args, **options))


@pytest.fixture
def tenant(cluster) -> Iterator[Tenant]:
    """A new namespace for the PKCS#11 module. `tenant.open()` gives a session."""
    with Tenant(cluster) as made:
        yield made


@pytest.fixture
def short_tmp() -> Iterator[Path]:
    """Unlike tmp_path, a folder that other users can enter and whose path leaves room for a Unix socket's name."""
    with tempfile.TemporaryDirectory(prefix="keymill-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def spawn(tmp_path) -> Iterator[Callable[..., Process]]:
    """spawn(program, *args, env=...) starts a background process that ends with the test."""
    with contextlib.ExitStack() as stack:
        def start(*command: object, **options) -> Process:
            process = Process(*command, log=tmp_path / f"{unique(Path(str(command[0])).name)}.log", **options)
            stack.callback(lambda: print(f"---- {process.args[0]}\n{process.log()[-LOG_TAIL_CHARACTERS:]}"))
            stack.callback(process.stop)
            return process
        yield start


def kube_factory(tmp_path_factory) -> Iterator[Callable[..., KubeApiServer]]:
    with contextlib.ExitStack() as stack:
        def make(*flags: object) -> KubeApiServer:
            server = KubeApiServer(tmp_path_factory.mktemp("kube"), *flags)
            stack.callback(server.stop)
            server.start()
            return server
        yield make


# make_kube("--encryption-provider-config=..."): a kube-apiserver with flags of the test's own.
make_kube = pytest.fixture(kube_factory, name="make_kube")
make_module_kube = pytest.fixture(kube_factory, name="make_module_kube", scope="module")


@pytest.fixture(scope="module")
def kube(make_module_kube) -> KubeApiServer:
    return make_module_kube()


@pytest.fixture(scope="session")
def shared() -> Path:
    """For tests/extra only."""
    assert shared_dir().is_dir(), f"{shared_dir()} is missing; set KEYMILL_SHARED"
    return shared_dir()


@pytest.fixture(scope="session")
def release() -> Path:
    """The prefix at which release 1.0.0 is installed. It is built on first use."""
    prefix = BIN.parent / "release-1.0.0"
    run(REPO / "tests" / "upgrade" / "install-release", prefix, timeout=1800)
    return prefix


def pytest_configure(config):
    config.sanitizer_reports = sanitizers.collect_reports()


def pytest_unconfigure(config):
    shutil.rmtree(config.sanitizer_reports)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item):
    """A server that a sanitizer has ended is replaced like any other, and a leak shows only once it has stopped."""
    if reports := sanitizers.take_reports(item.config.sanitizer_reports):
        pytest.fail("\n".join(reports), pytrace=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for cluster in live_clusters:
            for name, text in cluster.logs().items():
                report.sections.append((f"{cluster.scratch.name} {name}", text[-LOG_TAIL_CHARACTERS:]))
