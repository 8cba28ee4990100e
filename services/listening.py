"""The ports that Reverie opens, and their TLS credentials: the operator's, or a throwaway pair."""

import datetime
import socket
import ssl
from pathlib import Path

import grpc

from reverie.protos import access
from reverie.substrate.errors import InvalidInput

ACTOR_NAME = "actor.reverie.invalid"  # gateways pin each actor's own certificate, so the name says nothing


def credentials_for(
    address: str, certificate: Path | None, key: Path | None, allow_plaintext: bool
) -> grpc.ServerCredentials | None:
    if certificate and key:
        return load_credentials(certificate, key)
    if certificate or key:
        raise InvalidInput("TLS needs both --tls-cert and --tls-key")
    if not access.is_loopback(address) and not allow_plaintext:
        raise InvalidInput(
            f"{address} can be reached from other machines: give --tls-cert and --tls-key,"
            " or accept plain text with --allow-plaintext"
        )
    return None


def listen(address: str) -> socket.socket:
    try:
        family, *_, target = socket.getaddrinfo(*access.split_address(address), type=socket.SOCK_STREAM)[0]
        return socket.create_server(target, family=family)
    except OSError as error:
        raise InvalidInput(f"cannot listen on {address}: {cause_of(error)}") from None


def cause_of(error: Exception) -> str:
    return str(getattr(error, "strerror", error)).partition(" (while")[0]


def load_credentials(certificate: Path, key: Path) -> grpc.ServerCredentials:
    pair = key.read_bytes(), certificate.read_bytes()
    try:  # gRPC would report a bad pair as a port that it cannot bind
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password=b"")
    except ssl.SSLError:
        raise InvalidInput(
            f"{certificate} and {key} are not a PEM certificate and its unencrypted key"
        ) from None
    return grpc.ssl_server_credentials([pair])


def self_signed(name: str = ACTOR_NAME) -> tuple[bytes, bytes]:
    """A new key and its certificate, as PEM."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))  # nodes' clocks differ
        .not_valid_after(now + datetime.timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key_pem, certificate.public_bytes(pem)
