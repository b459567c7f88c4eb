import json
import threading
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def transcriber():
    """A server with the OpenAI-style audio API. It gives its `answers` in turn, then the last."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            form = message_from_bytes(
                b"Content-Type: %b\n\n%b" % (self.headers["Content-Type"].encode(), body)
            )
            fields = {
                part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
                for part in form.get_payload()
            }
            server.requests.append((self.path, self.headers["Authorization"], fields))
            answer = server.answers.pop(0) if len(server.answers) > 1 else server.answers[0]
            server.answering.wait(60)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.end_headers()
            self.wfile.write(
                answer if isinstance(answer, bytes) else json.dumps({"text": answer}).encode()
            )

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.answers, server.answering = [], ["Hello."], threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    server.handle_error = lambda *_: None
    server.answering.set()
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.answering.set()
    server.shutdown()
