"""`make test-cluster`: an S3 server, and processes that share nothing else."""

import ipaddress

import psutil
import pytest

from benchmarks.cluster import services
from normdnn_keras.storage.paths import locate


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    with services.s3(tmp_path_factory.mktemp("s3")):
        yield locate(f"s3://{services.BUCKET}")


@pytest.fixture
def assert_all_on_loopback():
    """Checks every port and connection of this process and its children."""

    def check():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        alive = (one for one in processes if one.status() != psutil.STATUS_ZOMBIE)
        sockets = [socket for one in alive for socket in one.net_connections()]
        hosts = {
            end.ip.removeprefix("::ffff:") for x in sockets for end in (x.laddr, x.raddr) if end
        }
        assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)

    return check
