"""The outside check with real KMIP clients. Its job with Ceph is left out: tests/platforms/ceph runs Ceph."""

import re
import sys


def test_pykmip_barbican_and_libmongocrypt(cluster, shared):
    done = cluster.run(sys.executable, shared / "checks" / "kmip_clients.py", "pykmip", "barbican", "mongodb",
                       timeout=600)
    assert re.search(rb"^[1-9]\d* passed, 0 failed\n\Z", done.stdout, re.M)
