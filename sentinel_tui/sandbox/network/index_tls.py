"""Lets the proxy stand between uv and an index that needs a login, with a certificate that only that command trusts."""

import os
import re
import ssl
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

from sentinel_tui.sandbox.network.addresses import as_address
from sentinel_tui.sandbox.network.connection import LOCALHOST, LOOPBACK_HOSTS

_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


class IndexTls:
    """Making one raises OSError if the machine has no trusted certificates."""

    def __init__(self, hosts: Collection[str], environment: Mapping[str, str], bundle: Path) -> None:
        """Writes `bundle`, for the command's SSL_CERT_FILE: what the person trusts, and the new certificate."""
        candidates = (environment.get("SSL_CERT_FILE", ""), *_SYSTEM_BUNDLES)
        trusted = next(filter(os.path.isfile, candidates), ssl.get_default_verify_paths().openssl_cafile)
        self.bundle = bundle
        self.to_index = ssl.create_default_context(cafile=trusted, capath=environment.get("SSL_CERT_DIR") or None)
        self.to_index.verify_flags &= ~ssl.VERIFY_X509_STRICT  # It refuses company authorities that uv accepts.
        self.to_uv = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        certificate, key = self_signed(hosts)
        with NamedTemporaryFile(dir=bundle.parent, buffering=0) as file:
            file.write(certificate + key)
            self.to_uv.load_cert_chain(file.name)
        bundle.write_bytes(b"\n".join([*_CERTIFICATE.findall(Path(trusted).read_bytes()), certificate]))


def self_signed(hosts: Collection[str]) -> tuple[bytes, bytes]:
    """A certificate for these hosts alone, which can vouch for no other, and its key. Both are PEM."""
    from cryptography import x509  # Few sessions need it.
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    serial = x509.random_serial_number()
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"Sentinel {serial:x}")])
    spellings = {*hosts, *(LOOPBACK_HOSTS if LOCALHOST in hosts else ())}
    names = [x509.IPAddress(address) if (address := as_address(host)) else x509.DNSName(host) for host in spellings]
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), serial)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return (
        certificate.public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
