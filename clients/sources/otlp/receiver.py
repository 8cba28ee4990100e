"""`otlp://HOST:PORT`: gRPC on that port, and HTTP on the next, as with OTLP's own 4317 and 4318."""

import threading
import time
from collections.abc import Iterator

import uvicorn

from reverie.clients.blocks import Export, MessageSource, NetworkOptions, Notify, counted
from reverie.clients.sources.otlp.inbox import Inbox
from reverie.clients.sources.otlp.over_grpc import grpc_server
from reverie.clients.sources.otlp.over_http import http_app
from reverie.protos import access
from reverie.services.listening import credentials_for, listen

DEFAULT_PORT = 4317
_POLL_SECONDS = 0.1
_STOP_SECONDS = 2


class OtlpReceiver(MessageSource):
    gives_exports = True

    def __init__(self, url: str, options: NetworkOptions) -> None:
        address = url.partition("://")[2].rstrip("/")
        address = address if address.rpartition(":")[2].isdecimal() else f"{address}:{DEFAULT_PORT}"
        host, port = access.split_address(address)
        credentials = credentials_for(address, options.tls_cert, options.tls_key, options.allow_plaintext)
        self._socket = listen(access.join_address(host, port and port + 1))
        listen(address).close()  # gRPC would not say why it cannot
        self._inbox = Inbox(access.ensure_token(options.data_dir or access.default_data_dir()))
        self._grpc = grpc_server(self._inbox)
        port = (
            self._grpc.add_secure_port(address, credentials)
            if credentials
            else self._grpc.add_insecure_port(address)
        )
        self.name = f"otlp://{access.join_address(host, port)}"
        http_address = access.join_address(host, self._socket.getsockname()[1])
        self._http_url = f"http{'s' * bool(credentials)}://{http_address}"
        config = uvicorn.Config(
            http_app(self._inbox),
            log_config=None,
            log_level="critical",
            lifespan="off",
            ssl_certfile=options.tls_cert,
            ssl_keyfile=options.tls_key,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        self._http = uvicorn.Server(config)
        self._http_thread = threading.Thread(target=self._http.run, args=[[self._socket]], daemon=True)

    def read(self, bookmark: bytes, notify: Notify) -> Iterator[list[Export] | float]:
        self._grpc.start()
        self._http_thread.start()
        address, url = self.name.removeprefix("otlp://"), self._http_url
        notify(f"Receiving OTLP over gRPC at {address}, and at {url}/v1/logs (or traces, metrics)")
        said = 0
        while not self._http.should_exit:
            asked_at = time.monotonic()
            if exports := self._inbox.take(0):
                yield exports
                continue
            yield asked_at
            if not said and (said := self._inbox.bad_requests):
                notify(" ".join(self.notes))
            if exports := self._inbox.take(_POLL_SECONDS):
                yield exports

    @property
    def notes(self) -> list[str]:
        inbox = self._inbox
        notes = {
            f"Refused {counted(inbox.bad_requests, 'request')} as malformed or too big.": inbox.bad_requests,
            f"Asked senders to wait {counted(inbox.pushed_back, 'time')}.": inbox.pushed_back,
        }
        return [note for note, count in notes.items() if count]

    def close(self) -> None:
        self._inbox.close()
        self._http.should_exit = True
        self._grpc.stop(_STOP_SECONDS).wait()
        if self._http_thread.is_alive():
            self._http_thread.join(2 * _STOP_SECONDS)
        self._socket.close()
