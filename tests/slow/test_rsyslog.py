"""Both audit logs through a real rsyslogd, which listens on a socket of the test's own."""

import json

from harness import wait_until
from harness.audit import ShippingCoordinator, add_records


def test_rsyslog_keeps_the_longest_lines_whole(make_cluster, spawn, short_tmp):
    (short_tmp / "rsyslog.conf").write_text(f"""
        module(load="imuxsock" SysSock.Use="off")
        input(type="imuxsock" Socket="{short_tmp}/syslog")
        template(name="json" type="string" string="%msg:2:$%\\n")
        if $programname == "keymill-audit" then action(type="omfile" file="{short_tmp}/audit" template="json")
        if $programname == "keymill-usage" and $syslogfacility-text == "authpriv" then
            action(type="omfile" file="{short_tmp}/usage" template="json")
    """)
    spawn("/usr/sbin/rsyslogd", "-n", "-f", short_tmp / "rsyslog.conf", "-i", short_tmp / "pid")
    cluster, text = make_cluster(), 'é%s' + '"' * 508
    add_records(cluster, 1, text=text)
    key = cluster.new_key()

    def lines(name):
        path = short_tmp / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    coordinator = ShippingCoordinator(cluster, short_tmp, "--audit-log-to=syslog", "--usage-log-to=syslog")
    try:
        coordinator.await_ready().Encrypt(key=key, plaintext=b"x")
        wait_until(lambda: key in [line.get("key") for line in lines("usage")], "the usage record")
        wait_until(lambda: key in [line["subject"] for line in lines("audit")], "the audit record")
    finally:
        coordinator.stop()
    shipped = lines("audit")
    assert [line["sequence"] for line in shipped] == list(range(1, len(shipped) + 1))
    assert [line["detail"] for line in shipped if line["operation"] == "filler"] == [text]
