"""A self-signed certificate for loopback."""

import datetime
import ipaddress
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass(frozen=True)
class Identity:
    """PEM files. The certificate is its own authority."""

    certificate: Path
    key: Path

    @property
    def serve_options(self) -> list[str | Path]:
        return ["--tls-cert", self.certificate, "--tls-key", self.key]

    @property
    def adbc_options(self) -> dict[str, str]:
        return {"adbc.flight.sql.client_option.tls_root_certs": self.certificate.read_text()}


def self_signed(folder: Path, name: str = "localhost") -> Identity:
    """Writes a certificate for `name` and 127.0.0.1, and its key, into a folder."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    hosts = [x509.DNSName(name), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    identity = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    pem = serialization.Encoding.PEM
    identity.certificate.write_bytes(certificate.public_bytes(pem))
    identity.key.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return identity
