"""One HTTPS server on loopback that plays PyPI, npm, a Cargo registry and a git host.

Each has one package, `shelf`: a Redis client that can only GET.
"""

import hashlib
import io
import json
import ssl
import tarfile
import zipfile
from contextlib import contextmanager

import trustme

from tests.support.sandbox import Quiet, serving

HOST = "packages.test"
URL = f"https://{HOST}"
PYTHON = """
import socket
def get(port, key):
    with socket.create_connection(("localhost", port)) as redis:
        redis.sendall(f"GET {key}\\r\\nQUIT\\r\\n".encode())
        return redis.makefile().read().split()[1]
"""
NODE = """
exports.get = async (port, key) => {
  const redis = require("net").connect(port, "localhost");
  redis.write(`GET ${key}\\r\\nQUIT\\r\\n`);
  return (await require("stream/consumers").text(redis)).split("\\r\\n")[1];
};
"""
RUST = """
use std::io::Write;
pub fn get(port: u16, key: &str) -> String {
    let mut redis = std::net::TcpStream::connect(("localhost", port)).unwrap();
    write!(redis, "GET {key}\\r\\nQUIT\\r\\n").unwrap();
    std::io::read_to_string(redis).unwrap().lines().nth(1).unwrap().into()
}
"""


def _wheel():
    files = {
        "shelf.py": PYTHON,
        "shelf-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: shelf\nVersion: 1.0\n",
        "shelf-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "shelf-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def _tarball(folder, files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def _files():
    about = {"name": "shelf", "version": "1.0.0"}
    manifest = '[package]\nname = "shelf"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = _tarball("shelf-1.0.0", {"Cargo.toml": manifest, "src/lib.rs": RUST})
    release = {"name": "shelf", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    versions = {"1.0.0": about | {"dist": {"tarball": f"{URL}/npm/shelf.tgz"}}}
    documents = {
        "/npm/shelf": {"name": "shelf", "dist-tags": {"latest": "1.0.0"}, "versions": versions},
        "/cargo/config.json": {"dl": f"{URL}/cargo/crates"},
        "/cargo/sh/el/shelf": release | {"cksum": hashlib.sha256(crate).hexdigest()},
    }
    return {
        "/simple/shelf/": b'<!DOCTYPE html><a href="/shelf-1.0-py3-none-any.whl">wheel</a>',
        "/shelf-1.0-py3-none-any.whl": _wheel(),
        "/npm/shelf.tgz": _tarball("package", {"package.json": json.dumps(about), "index.js": NODE}),
        "/cargo/crates/shelf/1.0.0/download": crate,
        **{path: json.dumps(document).encode() for path, document in documents.items()},
    }


class _Registry(Quiet):
    def setup(self):
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()

    def send_response(self, *status):
        super().send_response(*status)
        self.send_header("Content-Type", "text/html" if "/simple/" in self.path else "application/json")

    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.seen.append(path)
        stored = self.server.repository / path.removeprefix("/git/")
        if path in self.server.files:
            self.answer(self.server.files[path])
        elif path.startswith("/git/") and stored.is_file():
            self.answer(stored.read_bytes())
        else:
            self.answer(b"", 404)


@contextmanager
def registries(user, repository):
    """Point the user's package managers at it. `repository` is a bare one, served at `/git`."""
    authority = trustme.CA()
    bundle = str(user.write(user.home / "authority.crt", authority.cert_pem.bytes()))
    user.env |= dict.fromkeys(("PIP_CERT", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO"), bundle)
    user.env |= {"PIP_INDEX_URL": f"{URL}/simple", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    user.write(
        user.home / ".npmrc",
        f"registry={URL}/npm/\ncafile={bundle}\naudit=false\nfund=false\nupdate-notifier=false\n",
    )
    user.write(
        user.home / ".cargo/config.toml",
        f'[source.crates-io]\nreplace-with = "own"\n[registries.own]\nindex = "sparse+{URL}/cargo/"\n',
    )
    with serving(_Registry) as server:
        server.files = _files()
        server.repository = repository
        server.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(HOST).configure_cert(server.tls)
        yield server
