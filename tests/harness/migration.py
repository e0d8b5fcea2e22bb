"""Moves a real Vault into a namespace of its own, and asks both sides what a token may do."""

import json
from pathlib import Path

from harness.cluster import Cluster
from harness.rpc import grpc
from harness.transit import Transit
from harness.waiting import unique

# For each grant: a call that needs it, with its fields, and the requests to Vault that it stands for. None of them
# makes or removes a key.
GRANTS = {
    "encrypt": ("Encrypt", {}, ["POST encrypt/{}"]),
    "decrypt": ("Decrypt", {"ciphertext": b"\1\0\0\0\1" + bytes(32)}, ["POST decrypt/{}"]),
    "rewrap": ("Rewrap", {"ciphertext": b"\1\0\0\0\1" + bytes(32)}, ["POST rewrap/{}"]),
    "datakey": ("GenerateDataKey", {}, ["POST datakey/plaintext/{}"]),
    "datakey.wrapped": ("GenerateDataKey", {"wrapped_only": True}, ["POST datakey/wrapped/{}"]),
    "sign": ("Sign", {}, ["POST sign/{}"]),
    "verify": ("Verify", {"signature": b"\1\0\0\0\1" + bytes(32)}, ["POST verify/{}"]),
    "hmac": ("Hmac", {}, ["POST hmac/{}"]),
    "hmac.verify": ("VerifyHmac", {"hmac": b"\1\0\0\0\1" + bytes(32)}, ["POST verify/{}"]),
    "key.create": ("CreateKey", {"type": "unknown"}, ["POST keys/{}"]),
    "key.describe": ("DescribeKey", {}, ["GET keys/{}"]),
    "key.update": ("UpdateKey", {"min_decryption_version": 9999}, ["POST keys/{}/config"]),
    "key.rotate": ("RotateKey", {}, ["POST keys/{}/rotate"]),
    "key.trim": ("TrimKey", {"min_available_version": 9999}, ["POST keys/{}/trim"]),
    "key.delete": ("DeleteKey", {}, ["DELETE keys/{}"]),
    "key.csr": ("CreateCsr", {}, ["POST keys/{}/csr"]),
    "key.certificate": ("SetCertificateChain", {}, ["POST keys/{}/set-certificate"]),
    "key.export": ("ExportKey", {"key_version": 9999},
                   ["GET export/encryption-key/{}", "GET export/signing-key/{}", "GET export/hmac-key/{}"]),
    "key.import": ("ImportKey", {},
                   ["POST keys/{}/import", "POST keys/{}/import_version", "POST restore/{}", "GET wrapping_key"]),
}
KEYLESS_GRANTS = {
    "random": ("GenerateRandom", {}, ["POST random"]),
    "hash": ("Hash", {}, ["POST hash"]),
    "key.list": ("ListKeys", {}, ["LIST keys"]),
}


def hcl(rules: dict[str, str]) -> str:
    """A policy from paths and their capabilities, such as {"transit/*": "read list"}."""
    return "".join(f'path "{path}" {{ capabilities = {json.dumps(words.split())} }}\n' for path, words in rules.items())


class Migration:
    def __init__(self, cluster: Cluster, vault: Transit, folder: Path) -> None:
        self.cluster, self.vault, self.folder, self.namespace = cluster, vault, folder, unique()
        cluster.kmsctl("namespace", "create", self.namespace)
        self.admin = cluster.grpc(namespace=self.namespace)

    def add_keys(self, *names: str, mount: str = "transit") -> None:
        for name in names:
            self.vault.post(f"/{mount}/keys/{name}", exportable=True, allow_plaintext_backup=True)

    def add_policy(self, name: str, rules: str | dict[str, str]) -> None:
        self.vault.post(f"/sys/policies/acl/{name}", policy=rules if isinstance(rules, str) else hcl(rules))

    def kmsctl(self, *args: object, **options) -> bytes:
        return self.cluster.kmsctl(*args, "--namespace", self.namespace, VAULT_ADDR=self.vault.address,
                                   VAULT_TOKEN=self.vault.token, **options)

    def run(self, *args: object, status: int = 0) -> dict[str, str]:
        """Migrates and applies. Returns the notes on each subject."""
        self.file = self.folder / f"{unique()}.yaml"
        report = json.loads(self.kmsctl("migrate", "vault", "--json", "--access-out", self.file, *args, status=status))
        self.kmsctl("apply", "--in", self.file)
        notes: dict[str, str] = {}
        for note in report["access"]["notes"]:
            notes[note["subject"]] = notes.get(note["subject"], "") + note["detail"] + "\n"
        return notes

    def policies(self) -> set[str]:
        return set(self.admin.ListPolicies().names) - {"admin"}

    def roles(self) -> dict:
        return {role.name: role for role in self.admin.ListRoles().roles}

    def vault_allows(self, token: str, request: str, mount: str = "transit") -> bool:
        method, path = request.split()
        body = {"type": "unknown"} if method == "POST" else None
        return self.vault.with_token(token).call(method, f"/{mount}/{path}", body).status != 403

    def allowed_in_vault(self, policies: list[str], keys: list[str], or_equivalents: bool = False) -> set[str]:
        """Each item is "GRANT KEY". With or_equivalents, a request counts if Vault allows one that does no less."""
        token = self.vault.post("/auth/token/create", policies=policies)["client_token"]

        def allows(request: str) -> bool:
            if self.vault_allows(token, request):
                return True
            others = []
            if request.startswith("POST datakey/wrapped/"):
                others = [request.replace("wrapped", "plaintext")]
            elif or_equivalents and request.split()[1].split("/")[0] in ("sign", "verify", "hmac", "hash", "random"):
                others = [f"{request}/{name}" for name in ("sha2-256", "sha3-512", "none")]
            return bool(others) and all(self.vault_allows(token, other) for other in others)

        return {f"{grant} {key}".strip() for grant, key, (_, _, requests) in questions(keys)
                if all(allows(request.format(key)) for request in requests)}

    def allowed_in_keymill(self, policies: list[str], keys: list[str], prefix: str = "") -> set[str]:
        if not policies:
            return set()
        client = self.cluster.grpc(self.admin.CreateToken(policies=policies).secret)

        def allows(method: str, fields: dict) -> bool:
            try:
                response = getattr(client, method)(**fields)
            except grpc.RpcError as error:
                assert error.code().name not in ("UNAVAILABLE", "RESOURCE_EXHAUSTED", "UNAUTHENTICATED"), error
                return error.code().name != "PERMISSION_DENIED"
            # A denial on some keys does not refuse a listing, but takes them out of it.
            return method != "ListKeys" or len(response.keys) > 0

        return {f"{grant} {key}".strip() for grant, key, (method, fields, _) in questions(keys)
                if allows(method, {**fields, "key": prefix + key} if key else fields)}


def questions(keys: list[str]) -> list[tuple[str, str, tuple]]:
    return ([(grant, key, row) for grant, row in GRANTS.items() for key in keys] +
            [(grant, "", row) for grant, row in KEYLESS_GRANTS.items()])


def add_roles(move, kind, roles, config=None, mount="", **common):
    """Returns the mount. Its name is unique, because issuers are named after it and belong to the whole cluster."""
    mount = mount or unique(kind)
    move.vault.post(f"/sys/auth/{mount}", type=kind)
    if config:
        move.vault.post(f"/auth/{mount}/config", **config)
    for name, fields in roles.items():
        path = f"/auth/{mount}/{'certs' if kind == 'cert' else 'role'}/{name}"
        assert move.vault.call("POST", path, {"token_policies": ["app"], **common, **fields}).status in (200, 204)
    return mount


def assert_left_out(move, notes, mount, reasons):
    for name, words in reasons.items():
        note = notes[f"role {mount}/{name}"]
        assert note.startswith("left out") and words in note and name not in move.roles(), note


def admits(server, mount, role, token):
    return server.call("POST", f"/auth/{mount}/login", {"role": role, "jwt": token}).status == 200


def keymill_of(move):
    return Transit(move.cluster.env["VAULT_ADDR"], X_Vault_Namespace=move.namespace)
