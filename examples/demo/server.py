"""A loopback file server. The kernel copies the files, so that serving takes little CPU from a benchmark."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Server:
    url: str
    requests: list[str]
    """The paths asked for so far."""

    @property
    def mirror_options(self) -> list[str]:
        """Options that send sysextctl here for the bundled recipes' downloads."""
        return [
            f"--mirror=https://{host}={self.url}/{host}"
            for host in ("dl.k8s.io", "github.com", "api.github.com")
        ]

    @property
    def environment(self) -> dict[str, str]:
        """Proxy settings under which a download that no mirror option covers ends here too, and fails."""
        return {"http_proxy": self.url, "https_proxy": self.url, "no_proxy": "127.0.0.1"}


@contextmanager
def serve(root: Path) -> Iterator[Server]:
    requests: list[str] = []

    class Handler(SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def __init__(self, *arguments: Any) -> None:
            with suppress(ConnectionError):  # A client may hang up when it likes.
                super().__init__(*arguments, directory=str(root))

        def copyfile(self, source: Any, _outputfile: Any) -> None:
            self.connection.sendfile(source)

        def log_request(self, *_: object, **__: object) -> None:
            requests.append(self.path)

        def log_message(self, *_: object) -> None:
            pass

    class Listener(ThreadingHTTPServer):
        request_queue_size = 128  # With the default, parallel downloads wait a second for a second SYN.

    with Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield Server(f"http://127.0.0.1:{listener.server_port}", requests)
        finally:
            listener.shutdown()
