"""A loopback HTTP server that serves bytes from memory or a folder, and misbehaves on request."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append((path, self.headers))
        if faults := self.server.faults.get(path):
            return faults.pop(0)(self)
        content = self.server.files.get(path)
        if content is None and self.server.folder and (self.server.folder / path[1:]).is_file():
            content = (self.server.folder / path[1:]).read_bytes()
        if callable(content):
            return content(self)
        if content is None:
            return self.reply(404)
        if wanted := re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", "")):
            start, size = int(wanted[1]), len(content)
            if start >= size:
                return self.reply(416)
            return self.reply(206, content[start:], {"Content-Range": f"bytes {start}-{size - 1}/{size}"})
        return self.reply(200, content)

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`files` maps a path to bytes, or to a function of the handler; else `folder` is looked in.

    `faults` maps a path to such functions, each used up by one request. `requests` logs (path, headers).
    """

    request_queue_size = 128

    def __init__(self, folder=None, handler=Handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.folder, self.files, self.faults, self.requests = folder, {}, {}, []
        self.closing = threading.Event()

    def add(self, path, content):
        self.files[path] = content.encode() if isinstance(content, str) else content
        return self.url + path

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.socket.close()
