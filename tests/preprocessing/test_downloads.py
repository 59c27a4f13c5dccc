import hashlib
import io
import json
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from treewright.preprocessing.config import CorpusConfig
from treewright.preprocessing.corpora import built_in
from treewright.preprocessing.corpora.built_in import CORPORA, CorpusError, get_corpus_files
from treewright.preprocessing.corpora.splits import read_split
from treewright.preprocessing.syntax.stanza_models import StanzaError, fetch_models, installed_fingerprint
from treewright.utils.downloads import DownloadError


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A local server that replaces the hosts of the corpora and of stanza's models."""
    from stanza.resources import common

    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    def put(path, data):
        (file := tmp_path / "served" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served")) as http:
        url = f"http://127.0.0.1:{http.server_port}"
        monkeypatch.setattr(built_in, "HOST", url)
        monkeypatch.setattr(common, "DEFAULT_RESOURCES_URL", url)
        monkeypatch.setattr(common, "DEFAULT_RESOURCES_VERSION", "1")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("TREEWRIGHT_HOME", str(tmp_path / "home"))
        for variable in ("TREEWRIGHT_DATA", "STANZA_RESOURCES_DIR"):
            monkeypatch.delenv(variable, raising=False)
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(url=url, put=put, asked=requested_paths, home=tmp_path / "home")
        http.shutdown()


def list_file_names(directory):
    return sorted(file.name for file in directory.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("name", "rows"), [("geo", 880), ("jobs", 640), ("atis", 5373), ("django", 18805), ("conala", 2879)]
)
def test_corpus_files_match_pinned_checksums_and_download_once(data_dir, server, name, rows):
    for file, (address, _) in CORPORA[name].sources.items():
        server.put(address, (data_dir / name / file).read_bytes())
    for _ in range(2):
        assert sum(1 for split in CORPORA[name].splits for _ in read_split(CorpusConfig(name=name), split)) == rows
    assert len(server.asked) == len(CORPORA[name].sources)


def test_failed_download_leaves_no_files(server):
    with pytest.raises(DownloadError, match=r"HTTP 404.*TREEWRIGHT_DATA"):
        get_corpus_files("geo", "train")
    server.put(CORPORA["geo"].sources["train.txt"][0], b"something\telse")
    with pytest.raises(DownloadError, match="checksum"):
        get_corpus_files("geo", "train")
    assert list_file_names(server.home) == []


def test_archive_extraction_writes_only_required_files(server, monkeypatch):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        for name in ("data/dev.jsonl", "data/dev.tables.jsonl", "data/dev.db", "../outside"):
            member = tarfile.TarInfo(name)
            member.size = len(name)
            archive.addfile(member, io.BytesIO(name.encode()))
    sources = {"data.tar.bz2": ("data.tar.bz2", hashlib.sha256(packed.getvalue()).hexdigest())}
    monkeypatch.setitem(CORPORA, "wikisql", replace(CORPORA["wikisql"], sources=sources))
    server.put("data.tar.bz2", packed.getvalue())
    assert [file.read_text() for file in get_corpus_files("wikisql", "dev")] == [
        "data/dev.jsonl",
        "data/dev.tables.jsonl",
    ]
    assert list_file_names(server.home) == ["data.tar.bz2", "dev.jsonl", "dev.tables.jsonl"]


def test_data_directory_disables_downloads(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TREEWRIGHT_DATA", str(tmp_path))
    with pytest.raises(CorpusError, match=r"geo/train\.txt: no such file"):
        get_corpus_files("geo", "train")
    assert server.asked == []


def serve_models(server):
    def publish_model(kind, **fields):
        server.put(f"en/{kind}/m.pt", kind.encode())
        return {"m": {"md5": hashlib.md5(kind.encode()).hexdigest(), **fields}}

    english = {kind: publish_model(kind) for kind in ("pretrain", "lemma", "depparse", "constituency")}
    english["pos"] = publish_model("pos", dependencies=[{"model": "pretrain", "package": "m"}])
    english["packages"] = {"default": dict.fromkeys(("pos", "lemma", "depparse", "constituency"), "m")}
    server.put("resources_1.json", json.dumps({"en": english, "url": server.url + "/{lang}/{filename}"}).encode())


def test_stanza_models_download_once_and_fingerprint_by_content(server):
    serve_models(server)
    assert installed_fingerprint("en", ("constituency",)) is None
    fingerprint = fetch_models("en", ("constituency",))
    assert fetch_models("en", ("constituency",)) == fingerprint
    assert server.asked == ["/resources_1.json", "/en/pos/m.pt", "/en/pretrain/m.pt", "/en/constituency/m.pt"]
    (server.home / "stanza/en/pretrain/m.pt").write_bytes(b"retrained")
    assert installed_fingerprint("en", ("constituency",)) not in (None, fingerprint)
    with pytest.raises(StanzaError, match="no models for 'xx'"):
        fetch_models("xx", ("constituency",))


def test_stanza_download_error_suggests_fix(server):
    with pytest.raises(DownloadError, match="STANZA_RESOURCES_DIR"):
        fetch_models("en", ("dependency",))
    serve_models(server)
    server.put("en/depparse/m.pt", b"cut short")
    with pytest.raises(DownloadError, match="checksum"):
        fetch_models("en", ("dependency",))
    assert installed_fingerprint("en", ("dependency",)) is None


def test_raw_files_download_on_demand(data_dir, server):
    address, _ = CORPORA["geo"].raw_sources[name := "raw/geography-db.txt"]
    server.put(address, content := (data_dir / "geo" / name).read_bytes())
    assert [built_in.get_corpus_file("geo", name).read_bytes() for _ in range(2)] == [content] * 2
    assert server.asked == [f"/{address}"]
