"""Web servers on loopback that record their requests, and can be told to misbehave."""

import contextlib
import hashlib
import http.client
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        fault = self.server.fault(self.command, self.path)
        if fault == "drop":
            self.close_connection = True
            return
        status, headers, content = (fault, {}, b"") if fault else self.server.respond(self, body)
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


@contextlib.contextmanager
def serving(respond):
    """Yield a server with a `url`, a list of `requests`, and a `fault` to replace.

    `fault(method, path)` runs before each answer, and may return a status to give, or "drop".
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False) as server:
        server.request_queue_size = 128
        server.server_bind()
        server.server_activate()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.respond, server.requests, server.fault = respond, [], lambda method, path: None
        server.handle_error = lambda *_: None  # clients get killed in mid-request
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def serving_folder(folder):
    def respond(request, _body):
        file = folder / unquote(urlsplit(request.path).path).lstrip("/")
        if not file.is_file():
            return 404, {}, b""
        content = file.read_bytes()
        headers = {"ETag": hashlib.sha256(content).hexdigest(), "Accept-Ranges": "bytes"}
        if part := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
            return 206, headers, content[int(part[1]) : int(part[2]) + 1]
        return 200, headers, content

    return serving(respond)


def proxy_to(url):
    def respond(request, body):
        with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.request(request.command, request.path, body, dict(request.headers))
            answer = connection.getresponse()
            headers = {k: v for k, v in answer.getheaders() if k != "Transfer-Encoding"}
            return answer.status, headers, answer.read()

    return serving(respond)
