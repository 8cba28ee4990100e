"""The rules for any port that Reverie opens: TLS beyond loopback, and a clear word if the port is taken."""

import socket
from pathlib import Path

import grpc

from reverie.protos import access
from reverie.services.certificates import load_credentials
from reverie.substrate.errors import InvalidInput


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
