"""An authority that answers certificate requests, as one outside Keymill would."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


class Authority:
    def __init__(self) -> None:
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Test authority")])
        self.pem = self._issue(self.name, self.key.public_key(), True, 0)
        self.private_pem = self.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                                  serialization.NoEncryption()).decode()

    def chain_for(self, request_pem: str, padding_bytes: int = 0) -> str:
        """The request's certificate, and then the authority's."""
        request = x509.load_pem_x509_csr(request_pem.encode())
        assert request.is_signature_valid
        return self._issue(request.subject, request.public_key(), False, padding_bytes) + self.pem

    def _issue(self, subject: x509.Name, public_key, is_authority: bool, padding_bytes: int) -> str:
        now = datetime.datetime.now(datetime.timezone.utc)
        builder = x509.CertificateBuilder(self.name, subject, public_key, x509.random_serial_number(), now,
                                          now + datetime.timedelta(days=1))
        builder = builder.add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        if padding_bytes:
            padding = x509.UnrecognizedExtension(x509.ObjectIdentifier("2.999.1"), bytes(padding_bytes))
            builder = builder.add_extension(padding, critical=False)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
