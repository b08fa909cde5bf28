"""Serves a folder on loopback as the registries of pip, uv, npm, pnpm, cargo, Go and Maven."""

import base64
import hashlib
import io
import json
import re
import tarfile
import threading
import zipfile
from collections import defaultdict
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Indexes:
    """Serves the folder's files as they are, and the pages that list them."""

    def __init__(self, folder):
        self.folder = folder
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=str(folder)))
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        _add_stand_ins(folder)
        self._http.pages = _python_pages(folder) | _npm_pages(folder, self.url) | _cargo_pages(folder, self.url)

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def settings(self):
        """The files of a home folder that send each package manager here."""
        url = self.url
        mirror = f"<mirror><id>local</id><mirrorOf>*</mirrorOf><url>{url}/maven</url></mirror>"
        return {
            ".config/pip/pip.conf": f"[global]\nindex-url = {url}/simple\ndisable-pip-version-check = true\n",
            ".config/uv/uv.toml": f'[[index]]\nurl = "{url}/simple"\ndefault = true\n',
            ".npmrc": f"registry={url}/npm/\naudit=false\nfund=false\nupdate-notifier=false\n"
            "manage-package-manager-versions=false\n",
            ".cargo/config.toml": '[source.crates-io]\nreplace-with = "local"\n'
            f'[source.local]\nregistry = "sparse+{url}/cargo/"\n',
            ".config/go/env": f"GOPROXY={url}/go\nGOSUMDB=off\nGOTOOLCHAIN=local\n",
            ".m2/settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>\n",
        }


class _Handler(SimpleHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        # uv hangs up once it has read a wheel's metadata.
        with suppress(ConnectionError):
            super().handle()

    def send_head(self):
        page = self.server.pages.get(unquote(urlsplit(self.path).path).rstrip("/"))
        if page is None:
            return super().send_head()
        content_type, text = page
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        return io.BytesIO(text.encode())


def _python_pages(folder):
    links = defaultdict(str)
    for wheel in sorted(folder.glob("pypi/*.whl")):
        name = re.sub(r"[_.]+", "-", wheel.name.partition("-")[0]).lower()
        links[name] += f'<a href="/pypi/{wheel.name}">{wheel.name}</a>\n'
    return {f"/simple/{name}": ("text/html", f"<!DOCTYPE html>\n{text}") for name, text in links.items()}


def _npm_pages(folder, url):
    versions = defaultdict(dict)
    for file in sorted(folder.glob("npm/*.tgz")):
        with tarfile.open(file) as archive:
            member = next(each for each in archive if each.name.partition("/")[2] == "package.json")
            manifest = json.load(archive.extractfile(member))
        digest = base64.b64encode(hashlib.sha512(file.read_bytes()).digest()).decode()
        manifest["dist"] = {"tarball": f"{url}/npm/{file.name}", "integrity": f"sha512-{digest}"}
        versions[manifest["name"]][manifest["version"]] = manifest
    pages = {}
    for name, found in versions.items():
        latest = max(found, key=lambda version: [int(number) for number in re.findall(r"\d+", version)])
        listing = {"name": name, "dist-tags": {"latest": latest}, "versions": found}
        pages[f"/npm/{name}"] = ("application/json", json.dumps(listing))
    return pages


def _cargo_pages(folder, url):
    """For crates with no dependencies, and names of four letters or more."""
    config = {"dl": url + "/cargo/{crate}-{version}.crate"}
    pages = {"/cargo/config.json": ("application/json", json.dumps(config))}
    for file in folder.glob("cargo/*.crate"):
        name, _, version = file.stem.rpartition("-")
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        entry = {"name": name, "vers": version, "deps": [], "cksum": digest, "features": {}, "yanked": False}
        pages[f"/cargo/{name[:2]}/{name[2:4]}/{name}"] = ("text/plain", json.dumps(entry) + "\n")
    return pages


def _add_stand_ins(folder):
    """Adds the made-up packages that tasks name as new dependencies."""
    _write_tarball(
        folder / "npm/close-to-1.0.0.tgz",
        {
            "package/package.json": '{"name": "close-to", "version": "1.0.0", "main": "index.js"}\n',
            "package/index.js": "module.exports = (a, b) => Math.abs(a - b) < 1e-9;\n",
        },
    )
    _write_tarball(
        folder / "cargo/closeto-1.0.0.crate",
        {
            "closeto-1.0.0/Cargo.toml": '[package]\nname = "closeto"\nversion = "1.0.0"\nedition = "2021"\n',
            "closeto-1.0.0/src/lib.rs": "pub fn close_to(a: f64, b: f64) -> bool { (a - b).abs() < 1e-9 }\n",
        },
    )
    versions = folder / "go/example.com/check/@v"
    if versions.exists():
        return
    versions.mkdir(parents=True)
    module = "module example.com/check\n"
    (versions / "list").write_text("v1.0.0\n")
    (versions / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    (versions / "v1.0.0.mod").write_text(module)
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.com/check@v1.0.0/go.mod", module)
        source = "package check\n\nfunc Failed(err error) bool { return err != nil }\n"
        archive.writestr("example.com/check@v1.0.0/check.go", source)


def _write_tarball(path, files):
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
