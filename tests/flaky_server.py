"""A file server that fails as real ones do."""

import http.server
import itertools
import re
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

from support import serving

STALL_SECONDS = 1.5


def serving_badly(folder, faults=(), ranges=True, log=None, pause=0, port=0):
    """Each file's requests meet `faults` in turn, and then again: a status, "cut", "stall", "silent" or None.

    A cut or a stall comes after a third of the file. `pause` is the time between its twentieths.
    """
    turns = {}

    class Files(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def handle(self):
            try:
                super().handle()
            except ConnectionError:  # the client hung up
                return

        def do_GET(self):
            path, asked = Path(folder, self.path.partition("?")[0][1:]), self.headers.get("Range", "")
            fault = next(turns.setdefault(path, itertools.cycle(faults or [None])))
            part = re.fullmatch(r"bytes=(\d+)-(\d*)", asked) if ranges else None
            start = int(part[1]) if part else 0
            if log is not None:
                log.append(SimpleNamespace(method=self.command, start=start, headers=self.headers))
            if fault == "silent":
                return time.sleep(STALL_SECONDS)
            if isinstance(fault, int) or not path.is_file():
                return self.send_error(fault if isinstance(fault, int) else 404)
            data = path.read_bytes()
            if part and start >= len(data):
                return self.send_error(416)
            body = data[start : int(part[2]) + 1 if part and part[2] else None]
            self.send_response(206 if part else 200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{zlib.crc32(data)}"')
            if part:
                self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(data)}")
            self.end_headers()
            if self.command == "GET":
                sent, step = body[: len(data) // 3] if fault else body, len(data) // 20 + 1 if pause else len(data) + 1
                for at in range(0, len(sent), step):
                    self.wfile.write(sent[at : at + step])
                    time.sleep(pause)
                time.sleep(STALL_SECONDS * (fault == "stall" and sent != body))
            return None

        do_HEAD = do_GET

    return serving(Files, port)
