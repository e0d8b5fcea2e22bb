"""Ceph's S3 gateway, set up by the recipe in docs/kmip.md. tests/platforms/ceph runs this; no suite collects it."""

import base64
import contextlib
import email.utils
import hmac
import http.client
import os
import socket
import uuid
from pathlib import Path

from harness import free_port, run
from harness.kmip_recipes import follow_recipe

ACCESS_KEY, SECRET_KEY = "tester", "not-a-secret"


def write_configuration(folder: Path, gateway_port: int) -> Path:
    """One node that keeps its objects in memory. The recipe's own settings come last, with this cluster's paths."""
    monitor = f"v2:127.0.0.1:{free_port()}"
    recipe = (folder / "ceph-kmip.conf").read_text().replace("/etc/ceph", str(folder / "pki"))
    path = folder / "ceph.conf"
    path.write_text(f"""
[global]
fsid = {uuid.uuid4()}
mon host = {monitor}
public addr = 127.0.0.1
cluster addr = 127.0.0.1
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
keyring = {folder}/keyring
run dir = {folder}
crash dir = {folder}
admin socket = ""
log file = {os.devnull}
mon cluster log file = {os.devnull}
mon data = {folder}/mon
mon data avail crit = 0
osd data = {folder}/osd
osd objectstore = memstore
osd pool default size = 1
osd pool default pg num = 1
rgw rados pool pg num min = 1
rgw data = {folder}
rgw frontends = beast endpoint=127.0.0.1:{gateway_port}
rgw thread pool size = 8
rgw crypt require ssl = false

[mon]
public addr = {monitor}

{recipe}""")
    (folder / "osd").mkdir()
    return path


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def s3(port: int, method: str, path: str, body: bytes = b"", key_name: str = "") -> tuple[int, bytes]:
    """With a signature of version 2, which is short."""
    headers = {"x-amz-date": email.utils.formatdate(usegmt=True)}
    if key_name:
        headers |= {"x-amz-server-side-encryption": "aws:kms", "x-amz-server-side-encryption-aws-kms-key-id": key_name}
    signed = f"{method}\n\n\n\n" + "".join(f"{name}:{value}\n" for name, value in headers.items()) + path
    signature = base64.b64encode(hmac.digest(SECRET_KEY.encode(), signed.encode(), "sha1")).decode()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as link:
        link.request(method, path, body, headers | {"Authorization": f"AWS {ACCESS_KEY}:{signature}"})
        response = link.getresponse()
        return response.status, response.read()


def test_an_object_can_be_read_only_while_its_key_can(make_cluster, spawn, tmp_path):
    cluster, port = make_cluster("--kmip"), free_port()
    follow_recipe(cluster, "Ceph", "ceph", tmp_path)
    configured = ["--conf", write_configuration(tmp_path, port)]
    for server, name in [("ceph-mon", "a"), ("ceph-osd", "0")]:
        run(server, "--id", name, "--mkfs", *configured)
        spawn(server, "--id", name, "-f", *configured)
    run("radosgw-admin", "user", "create", "--uid", ACCESS_KEY, "--display-name", ACCESS_KEY,
        "--access-key", ACCESS_KEY, "--secret", SECRET_KEY, *configured)
    spawn("radosgw", "-f", *configured).wait_ready(lambda: listens(port))

    body = os.urandom(5000)
    assert s3(port, "PUT", "/bucket")[0] == 200
    assert s3(port, "PUT", "/bucket/object", body, "no-such-key")[0] >= 400
    assert s3(port, "PUT", "/bucket/object", body, "invoices")[0] == 200
    assert s3(port, "GET", "/bucket/object") == (200, body)

    key, = cluster.grpc().SearchKeys(prefix="kmip.ceph.").keys
    cluster.kmsctl("key", "delete", key, "--yes")
    assert s3(port, "GET", "/bucket/object")[0] >= 400
    cluster.kmsctl("key", "undelete", key)
    assert s3(port, "GET", "/bucket/object") == (200, body)
