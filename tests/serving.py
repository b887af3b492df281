"""A stand-in for GitHub's two servers, and records that are pinned to generated files."""

import hashlib
import http.server
import io
import tarfile
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from mudabench.catalog.benchmarks import BENCHMARKS
from mudabench.catalog.records.record import domains_of
from mudabench.data.layouts.layout import without_wrappers
from mudabench.data.load import load_dataset
from mudabench.data.origins.pinned import convert, file_sums


def files_in(folder, pattern="**/*"):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.glob(pattern) if file.is_file()}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def pin(name, clone, monkeypatch, *, domains=True):
    """Pin a benchmark to a generated clone, and return its origin. A record with a pattern keeps that pattern."""
    benchmark = BENCHMARKS[name]
    pattern = next(iter(benchmark.download.files))
    sums = None
    if "*" in pattern:
        sums = file_sums(clone, pattern)
        lines = [f"{sha256(content)}  {path}\n" for path, content in sorted(files_in(clone, pattern).items())]
        files = {pattern: sha256("".join(lines).encode())}
    else:
        files = {path: sha256(content) for path, content in sorted(files_in(clone).items())}
    benchmark = replace(benchmark, download=replace(benchmark.download, files=files, sums=sums))
    if domains:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "data")
            folder.mkdir()
            convert(clone, benchmark.download, folder)
            dataset = load_dataset(without_wrappers(folder))
        sizes = {domain.name: sum(len(split.samples) for split in domain.splits) for domain in dataset.domains}
        benchmark = replace(benchmark, domains=domains_of(sizes), targets="", fingerprint=dataset.fingerprint)
    monkeypatch.setitem(BENCHMARKS, name, benchmark)
    return benchmark.download


def archive_of(origin, clone):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz", pax_headers={"comment": origin.commit}) as archive:
        archive.add(clone, f"{origin.clone_name}-{origin.commit}")
    return stream.getvalue()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        content = server.contents.get(unquote(self.path))
        if content is None:
            self.send_error(404)
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.resumes else 0
        if start >= len(content):
            self.send_error(416)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        body = content[start : server.drops_at]
        server.bytes_sent += len(body)
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving_github(origin, clone, monkeypatch):
    """Serve a clone on loopback, under GitHub's paths. The server's `drops_at` cuts every file at that byte."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        files = files_in(clone)
        server.contents = {f"/{origin.repository}/{origin.commit}/{path}": files[path] for path in files}
        server.contents[f"/{origin.repository}/archive/{origin.commit}.tar.gz"] = archive_of(origin, clone)
        server.resumes = True
        server.drops_at = None
        server.bytes_sent = 0
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MUDABENCH_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
