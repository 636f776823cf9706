"""Generated wheels, and a package index for them that follows PEP 691 and PEP 700."""

import base64
import json
import ssl
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def make_wheel(folder, name, version, source="", requires=(), tag="py3-none-any", home=None):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-{tag}.whl"
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Project-URL: Source, {home}"] * bool(home)
    files = {
        f"{name}/__init__.py": f"{source}\nVERSION = {version!r}\n",
        f"{info}/METADATA": "\n".join(metadata + [f"Requires-Dist: {r}" for r in requires]) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path, "w") as wheel:
        for file, content in files.items():
            wheel.writestr(file, content)
    return path


class Index:
    def __init__(self, folder, certificate=None):
        self.folder = folder
        self.files = {}
        self.requests = []
        self.busy_for = 0
        self.logins = set()
        index = self

        class Handler(BaseHTTPRequestHandler):
            def do_HEAD(self):
                self.do_GET(send_body=False)

            def do_GET(self, send_body=True):
                index.requests.append(self.path)
                if len(index.requests) <= index.busy_for:
                    self.send_error(503)
                    return
                if login := self.headers.get("Authorization"):
                    index.logins.add(base64.b64decode(login.split()[-1]).decode())
                path = self.path.partition("?")[0]
                kind, body = index.answer(path.rstrip("/").rpartition("/")[2])
                self.send_response(200 if body else 404)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body if send_body else b"")

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        scheme = "https" if certificate else "http"
        self.url = f"{scheme}://127.0.0.1:{self.server.server_port}/simple"

    def publish(self, name, version, source="", requires=(), day="2024-01-01", **details):
        tag = details.pop("tag", "py3-none-any")
        wheel = make_wheel(
            self.folder, name, version, source, requires, tag, details.pop("home", None)
        )
        self.files.setdefault(name, []).append(
            {
                "filename": wheel.name,
                "url": f"/files/{wheel.name}",
                "hashes": {},
                "size": wheel.stat().st_size,
                **({"upload-time": f"{day}T12:00:00Z"} if day else {}),
                **details,
            }
        )

    def answer(self, name):
        if name.endswith(".whl"):
            return "application/zip", (self.folder / name).read_bytes()
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": self.files.get(name)}
        body = json.dumps(page).encode() if page["files"] else b""
        return "application/vnd.pypi.simple.v1+json", body

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
