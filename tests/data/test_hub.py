"""Downloads from a local server that answers as the Hugging Face hub does."""

import errno
import hashlib
import json
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from huggingface_hub import constants, file_download

from making import mentions
from mudabench.core.errors import MudabenchError
from mudabench.data.hub import download_from_hub

COMMIT = "c" * 40
FIRST, SECOND = (f"data/train-0000{number}-of-00002.parquet" for number in range(2))
SHARDS = {FIRST: b"first" * 100, SECOND: b"second" * 100}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        path = urlsplit(self.path).path
        name = path.removeprefix(f"/datasets/lab/sites/resolve/{COMMIT}/")
        if path == f"/api/datasets/lab/sites/revision/{COMMIT}":
            files = [
                {"rfilename": name, "lfs": {"size": len(content), "sha256": digest(content), "pointerSize": 130}}
                for name, content in self.server.files.items()
            ]
            self.answer(200, json.dumps({"id": "lab/sites", "sha": COMMIT, "siblings": files}).encode())
        elif name in self.server.files:
            content = self.server.files[name]
            if self.command == "GET":
                self.server.fetched.append(name)
            headers = {"X-Repo-Commit": COMMIT, "ETag": digest(content)}
            self.answer(200, content, headers, self.server.sent_instead.get(name))
        else:
            self.answer(404, b"", {"X-Error-Code": "RevisionNotFound" if "/sites/" in path else "RepoNotFound"})

    def answer(self, status, content, headers=None, sent=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(sent or content)

    def log_message(self, *arguments):
        pass


def digest(content):
    return hashlib.sha256(content).hexdigest()


def only_local(look_up):
    def checked(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"The download turned to {host}.")
        return look_up(host, *arguments, **options)

    return checked


def files_in(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".cache" not in file.relative_to(folder).parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {"README.md": b"notes", "load.py": b"code", **SHARDS}
        server.fetched = []
        server.sent_instead = {}
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", address)
        # The library read its settings when it was imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)  # in old versions
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(socket, "getaddrinfo", only_local(socket.getaddrinfo))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between the library's retries
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def refusal(folder, repository="lab/sites", revision=COMMIT):
    with pytest.raises(MudabenchError) as error:
        download_from_hub(repository, revision, folder)
    return str(error.value)


def test_only_the_shards_of_the_revision_end_up_in_the_folder(hub, tmp_path):
    (tmp_path / "got/data").mkdir(parents=True)
    (tmp_path / "got/data/train-00000-of-00001.parquet").write_bytes(b"of an earlier revision")
    download_from_hub("lab/sites", COMMIT, tmp_path / "got")
    assert files_in(tmp_path / "got") == SHARDS
    assert hub.fetched == [FIRST, SECOND]


@pytest.mark.parametrize("sent", [SHARDS[SECOND][:50], SHARDS[SECOND][::-1]], ids=["dropped", "changed"])
def test_a_shard_that_does_not_arrive_whole_is_named_and_only_it_is_fetched_again(hub, tmp_path, sent):
    hub.sent_instead[SECOND] = sent
    assert mentions(refusal(tmp_path / "got"), SECOND, "lab/sites")
    assert files_in(tmp_path / "got") == {FIRST: SHARDS[FIRST]}
    hub.sent_instead.clear()
    hub.fetched.clear()
    download_from_hub("lab/sites", COMMIT, tmp_path / "got")
    assert files_in(tmp_path / "got") == SHARDS
    assert hub.fetched == [SECOND]


def test_a_dead_link_is_named(hub, tmp_path):
    assert mentions(refusal(tmp_path / "got", "lab/gone"), "lab/gone", "does not have it")
    assert mentions(refusal(tmp_path / "got", revision="v9"), "lab/sites", "v9", "does not have it")
    hub.files = {"README.md": b"notes"}
    assert mentions(refusal(tmp_path / "got"), "lab/sites", "no Parquet")


def test_half_a_download_does_not_pass_for_a_whole_one_when_the_hub_is_down(hub, tmp_path):
    (tmp_path / "got/data").mkdir(parents=True)
    (tmp_path / "got" / FIRST).write_bytes(SHARDS[FIRST])
    hub.shutdown()
    hub.server_close()
    assert mentions(refusal(tmp_path / "got"), "lab/sites", "could not be downloaded")


def test_a_full_disk_is_named(hub, tmp_path, monkeypatch):
    def write_to_full_disk(url, file, **options):
        file.write(b"fir")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(file_download, "http_get", write_to_full_disk)
    assert mentions(refusal(tmp_path / "got"), FIRST, str(tmp_path / "got"), "full")
    assert files_in(tmp_path / "got") == {}
