"""kmsctl file on a pipe far larger than its memory."""

import subprocess

from harness import BIN, resident_bytes

SIZE = 10 << 30


def test_10_gib_pass_through_32_mib(cluster):
    pipe = {"env": cluster.env, "stdout": subprocess.PIPE}
    # cat holds the pipe open after the data, so that both processes are still there to be measured.
    source = subprocess.Popen(["sh", "-c", f"head -c {SIZE} /dev/zero; cat"], stdin=subprocess.PIPE, **pipe)
    encrypt = subprocess.Popen([BIN / "kmsctl", "file", "encrypt", cluster.new_key()], stdin=source.stdout, **pipe)
    decrypt = subprocess.Popen([BIN / "kmsctl", "file", "decrypt"], stdin=encrypt.stdout, **pipe)
    with source, encrypt, decrypt:
        try:
            zeros = bytes(1 << 20)
            for _ in range(SIZE // len(zeros)):
                assert decrypt.stdout.read(len(zeros)) == zeros
            peaks = [resident_bytes(process.pid, peak=True) for process in (encrypt, decrypt)]
            source.stdin.close()
            assert decrypt.stdout.read() == b"" and encrypt.wait() == decrypt.wait() == 0
        finally:
            for process in (source, encrypt, decrypt):
                process.kill()
    print("peak bytes:", peaks)
    assert max(peaks) < 32 << 20
