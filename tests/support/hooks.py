"""An HTTP server on loopback that notes what it is sent."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

SECRET = "T0/B0/s3cret"


class Hook(HTTPServer):
    """`answer(body)` gives the status, or the status and a `Retry-After`. Only what gets 200 is heard."""

    def __init__(self):
        self.heard, self.attempts, self.beats = [], [], 0
        self.answer = lambda body: 200
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{SECRET}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def refuse(self, count=10**9, answer=503):
        until = len(self.attempts) + count
        self.answer = lambda body: answer if len(self.attempts) <= until else 200

    @property
    def changes(self):
        return [(body["id"], body["change"]) for body in self.heard]

    @property
    def open(self):
        """The last that it heard of each incident that it takes to be open."""
        latest = {body["id"]: body for body in self.heard}
        return {id_: body for id_, body in latest.items() if body["open"]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.attempts.append(time.monotonic())
        answer = self.server.answer(body)
        status, retry_after = answer if isinstance(answer, tuple) else (answer, None)
        self.server.heard += [body] * (status == 200)
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()

    def do_GET(self):
        self.server.beats += 1
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
