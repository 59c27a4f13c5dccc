import base64
import http.client
import json
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from types import SimpleNamespace

import psutil
import pytest
import uvicorn

import treewright
from treewright.models.training.trainer import Trainer
from treewright.preprocessing.corpora.splits import add_bundled_parses, read_split
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.sentences import Pair, Table
from treewright.server import batching
from treewright.server.config import RequestLimits

SMALL = {f"model.{part}_size": 32 for part in ("word", "encoder", "decoder", "action")}
SMALL |= {"model.dropout": 0, "train.learning_rate": 0.02, "train.device": "cpu", "beam.max_actions": 60}
QUESTION = "who is the author of heidi"
MARKUP = "<img/src=x/onerror=document.title=1></text></svg><b>&amp;"
PEOPLE = {"name": "people", "columns": ["name", "age"], "rows": [["Ada", 36], ["Bo", 52], ["Cy", 100]]}
CHROMIUM_FLAGS = "gpu quic background-networking component-update sync"


def train_model(recipe, pairs, directory):
    split = build_split(pairs, add_bundled_parses(recipe.corpus, recipe.examples))
    Trainer(recipe, split, None).run(directory)
    return directory


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    keys = SMALL | {"model.decoder": "asdl", "model.hops": 1, "train.epochs": 3, "syntax.stanza": False}
    recipe = treewright.load_config("demo/graph2tree", keys).recipe
    short = [pair for pair in read_split(recipe.corpus, "train") if len(pair.target) < 70]
    return train_model(recipe, short, tmp_path_factory.mktemp("demo") / "model")


@pytest.fixture(scope="module")
def sql_parser(tmp_path_factory):
    table = Table("people", ("name", "age"), ("text", "real"))
    pairs = [Pair(f"who is older than {n}", f"SELECT name FROM people WHERE age > {n}", table=table) for n in range(32)]
    recipe = treewright.load_config("wikisql/tranx", SMALL | {"train.epochs": 30}).recipe
    return treewright.load(train_model(recipe, pairs, tmp_path_factory.mktemp("sql") / "model"))


@contextmanager
def run_server(parser, **options):
    server = uvicorn.Server(uvicorn.Config(treewright.create_app(parser, **options), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def parser(model):
    return treewright.load(model)


@pytest.fixture(scope="module")
def port(parser):
    with run_server(parser, limits=RequestLimits(max_bytes=10_000, max_sentences=4, max_k=5)) as port:
        yield port


@pytest.fixture(scope="module")
def sql_port(sql_parser):
    with run_server(sql_parser) as port:
        yield port


@pytest.fixture(scope="module")
def date_port(date_model):
    with run_server(treewright.load(date_model)) as port:
        yield port


def send_request(port, path, body=None, **headers):
    """Return the status and response body. A dict or list is sent as JSON, and a generator in chunks."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        content = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request(
            "GET" if body is None else "POST", path, content, {"Content-Type": "application/json"} | headers
        )
        response = connection.getresponse()
        return response.status, (json.loads if "json" in response.headers["Content-Type"] else bytes)(response.read())


def test_api_output_matches_parser(port, parser):
    status, answer = send_request(port, "/parse", {"text": QUESTION, "k": 3})
    assert (status, answer) == (200, parser.parse([QUESTION], k=3)[0].record())
    assert len(answer["candidates"]) == 3
    texts = [QUESTION, "", "find all novels about chess"]
    results = send_request(port, "/parse/batch", {"texts": texts})[1]["results"]
    assert results == [parse.record() for parse in parser.parse(texts)]
    assert results[1] == {"text": "", "error": "the sentence is empty"}


def test_explain_returns_attention_per_action_and_item(port):
    explained = send_request(port, "/explain", {"text": QUESTION, "k": 2})[1]
    kinds = [item["kind"] for item in explained["items"]]
    assert kinds == ["word"] * 6 + ["syntax"] * (len(kinds) - 6)
    assert explained["graph"].count("data-item") == len(kinds) > 6
    for candidate in explained["candidates"]:
        assert [len(row) for row in candidate["attention"]] == [len(kinds)] * len(candidate["steps"])
        assert sum(candidate["attention"][0][:6]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/parse", {"text": QUESTION, "k": 6}, "limit of 5"),
        ("/parse", {"text": QUESTION, "k": 0}, "k: "),
        ("/parse/batch", {"texts": [QUESTION] * 5}, "limit of 4"),
        ("/parse", {"text": "a " * 600}, "more than 512 words"),
        ("/explain", {"text": "a" * 2001}, "2000"),
        ("/parse", {"text": QUESTION, "beam": 3}, "beam: "),
        ("/parse", {"text": "\ud800"}, "text: "),
        ("/parse", '{"text": ', "JSON object"),
        ("/parse", [QUESTION], "JSON object"),
        ("/parse", {"text": "a", "table": {"columns": ["a", "A"]}}, "same name"),
        ("/parse", {"text": "a", "table": {"columns": ["a"], "rows": [[1, 2]]}}, "row 1 has 2 cells"),
        ("/parse", {"text": "a", "csv": "a,b\n1,2\n1,2\n1,2,3\n"}, "csv:4: "),
        ("/parse", {"text": "a", "csv": "SQLite format 3\0"}, "not CSV"),
        ("/parse", {"text": "a", "csv": ",".join(f"c{index}" for index in range(300)) + "\n1,2\n"}, "limit of 256"),
    ],
)
def test_api_rejects_invalid_request_with_cause(port, path, body, cause):
    status, answer = send_request(port, path, body)
    assert status == 422
    assert cause in answer["error"]


def test_api_rejects_oversized_body_without_reading_it(port):
    declared = send_request(port, "/parse", "{", **{"Content-Length": str(10**12)})
    assert declared == send_request(port, "/parse", iter([b" " * 10_001]))
    assert declared[0] == 413
    assert "limit of 10,000 bytes" in declared[1]["error"]


def test_api_rejects_cross_site_requests(port):
    assert send_request(port, "/health", Host=f"localhost:{port}")[0] == 200
    assert send_request(port, "/health", Host=f"other.example:{port}")[0] == 400
    assert (
        send_request(port, "/parse", {"text": QUESTION}, **{"Content-Type": "text/plain"})[0] == 422
    )  # as an HTML form would


def test_api_accepts_table_in_request(sql_port, sql_parser):
    question = {"text": "who is older than 40"}
    answer = send_request(sql_port, "/parse", question | {"table": PEOPLE})[1]
    assert answer["output"] == """SELECT "name" FROM "people" WHERE "age" > 40"""
    assert answer["answer"] == ["Bo", "Cy"]
    assert send_request(sql_port, "/parse", question | {"csv": "\ufeffname;age\r\nAda;36\r\nÉa;100\r\n"})[1][
        "answer"
    ] == ["Éa"]
    as_text = PEOPLE | {"rows": [["Ada", "36"], ["Cy", "100"]]}
    assert send_request(sql_port, "/parse", question | {"table": as_text})[1]["answer"] == ["Cy"]
    assert "send one" in send_request(sql_port, "/parse", question)[1]["error"]
    with run_server(sql_parser, table=Table("own", ("name", "age"), rows=(("Di", 70),))) as port:
        assert send_request(port, "/parse", question)[1]["answer"] == ["Di"]


def encode_file(name, content, **fields):
    return {"file": {"name": name, "content": base64.b64encode(content).decode(), **fields}}


def test_parse_types_every_table_source_alike(sql_port, tmp_path):
    rows = [["Ada", "36,5"], ["Cy", "100,0"], ["Total", "136,5"]]
    text = "name;age\n" + "".join(f"{name};{age}\n" for name, age in rows)
    with closing(sqlite3.connect(tmp_path / "people.db")) as database, database:
        database.executescript("CREATE TABLE other (x); CREATE TABLE people (name TEXT, age TEXT)")
        database.executemany("INSERT INTO people VALUES (?, ?)", rows)
    sources = [
        {"table": PEOPLE | {"rows": rows}},
        {"csv": text},
        encode_file("people.csv", text.encode()),
        encode_file("people.db", (tmp_path / "people.db").read_bytes(), table_name="people"),
    ]
    for source in sources:
        assert send_request(sql_port, "/parse", {"text": "who is older than 40"} | source)[1]["answer"] == ["Cy"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (encode_file("people.csv", "name,age\n\xc9a,3\n".encode("latin-1")), "people.csv: the file is not UTF-8"),
        (encode_file("people.xlsx", b"not a workbook"), "people.xlsx: not a workbook"),
        (encode_file("../people.csv", b"name,age"), "is not a file name"),
        ({"table": PEOPLE | {"rows": [["Ada", "01/02/2024"]]}}, "column 'age' is ambiguous"),
    ],
)
def test_parse_rejects_unreadable_table(sql_port, source, message):
    status, body = send_request(sql_port, "/parse", {"text": "who is older than 40"} | source)
    assert (status, message in body["error"]) == (422, True), body


def test_batcher_merges_concurrent_requests_and_isolates_failure(monkeypatch):
    calls, started, released = [], threading.Event(), threading.Event()

    def parse(texts, tables, k, with_attention, reference_times):
        started.set()
        released.wait(30)
        calls.append(texts)
        if "bad" in texts:
            raise ValueError("bad")
        return [f"{text}{k}" for text in texts]

    monkeypatch.setattr(batching, "MAX_WAITING", 5)
    batcher = batching.Batcher(SimpleNamespace(parse=parse))
    first = batcher.submit(["a"], None, 1)
    started.wait(30)
    jobs = [(["b", "c"], 1), (["d"], 2), (["e"], 1), (["bad"], 2), (["gone"], 1)]
    *good, bad, canceled = (batcher.submit(texts, None, k) for texts, k in jobs)
    canceled.cancel()
    with pytest.raises(batching.BusyError):
        batcher.submit(["late"], None, 1)
    released.set()
    assert [job.result(30) for job in (first, *good)] == [["a1"], ["b1", "c1"], ["d2"], ["e1"]]
    assert str(bad.exception(30)) == "bad"
    assert calls == [["a"], ["b", "c", "e"], ["d", "bad"], ["d"], ["bad"]]


def test_batcher_passes_each_reference_time_in_one_batch():
    started, released = threading.Event(), threading.Event()

    def parse(texts, tables, k, with_attention, reference_times):
        started.set()
        released.wait(30)
        return reference_times

    batcher = batching.Batcher(SimpleNamespace(parse=parse))
    batcher.submit(["first"], None, 1)
    started.wait(30)
    times = [datetime(2030, 1, 1), None, datetime(2040, 1, 1)]
    futures = [batcher.submit(["a", "b"], None, 1, reference_time=time) for time in times]
    released.set()
    assert [future.result(30) for future in futures] == [[time, time] for time in times]
    assert batcher.batches == 2


def test_api_counts_dates_from_reference_time(date_port):
    request = {"text": "book a table tomorrow", "reference_time": "2030-12-31T23:00:00-08:00"}
    assert "2031-01-01" in send_request(date_port, "/parse", request)[1]["output"]
    assert "2031-01-01" in send_request(date_port, "/explain", request)[1]["candidates"][0]["output"]
    batch = {"texts": [request["text"]], "reference_time": "2024-02-28"}
    assert "2024-02-29" in send_request(date_port, "/parse/batch", batch)[1]["results"][0]["output"]


@pytest.mark.parametrize("value", ["", "soon", "2030-13-01", 1700000000])
def test_api_rejects_invalid_reference_time(date_port, value):
    status, body = send_request(date_port, "/parse", {"text": "book a table tomorrow", "reference_time": value})
    assert (status, body["error"].startswith("reference_time")) == (422, True)


@pytest.mark.parametrize("option", [{"reference_time": "2030-01-01"}, {"csv": "name\nAda"}])
def test_api_rejects_option_that_model_cannot_use(port, option):
    status, body = send_request(port, "/parse", {"text": QUESTION} | option)
    assert (status, "does not apply" in body["error"]) == (422, True)


def test_api_reports_abstention(date_port):
    status, body = send_request(date_port, "/parse", {"text": "pay the usual"})
    assert (status, body["error"].startswith("abstained:")) == (422, True)
    results = send_request(date_port, "/parse/batch", {"texts": ["pay the usual", "pay 5 dollars"]})[1]["results"]
    assert results[0] == {"text": "pay the usual", "confidence": 0.0} | body
    assert json.loads(results[1]["output"])["arguments"] == {"amount": 5}


def test_serve_command_binds_loopback_batches_and_stops(model, parser):
    command = [sys.executable, "-m", "treewright", "serve", model, "--port", "0", "--allow-host", "proxy.example"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", process.stderr.readline())[1])
            assert {connection.laddr.ip for connection in process.net_connections()} == {"127.0.0.1"}
            texts = [pair.text for pair in read_split(parser.card.recipe.corpus, "dev")]
            with ThreadPoolExecutor(16) as clients:
                answers = list(
                    clients.map(lambda text: send_request(port, "/parse/batch", {"texts": [text]})[1], texts)
                )
            assert [response["results"][0].get("output") for response in answers] == [
                p.output for p in parser.parse(texts)
            ]
            health = send_request(port, "/health", Host="proxy.example")[1]
            assert health["batches"] < health["sentences"] == len(texts)
            assert send_request(port, "/health", Host="other.example")[0] == 400
            with pytest.raises(treewright.TreewrightError, match="change --host or --port"):
                treewright.serve(model, port=port)
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=30)[1]
        finally:
            if process.poll() is None:
                process.kill()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = [f"--disable-{feature}" for feature in CHROMIUM_FLAGS.split()]
        with playwright.chromium.launch(executable_path=chromium, args=flags) as browser:
            yield browser


@pytest.fixture
def page(browser):
    """A browser tab that must raise no error and load no external resource."""
    errors = []
    with browser.new_page() as page:
        page.on("pageerror", errors.append)
        page.route(
            re.compile(r"^(?!http://127\.0\.0\.1:)"), lambda route: (errors.append(route.request), route.abort())
        )
        yield page
    assert not errors


def submit_question(page, text):
    page.fill("#text", text)
    with page.expect_response("**/explain") as response:
        page.press("#text", "Enter")
    page.wait_for_selector("#result[aria-busy=false]", state="attached")
    return response.value.json()


def test_page_shows_programs_tree_graph_and_attention(page, port):
    page.goto(f"http://127.0.0.1:{port}/")
    explained = submit_question(page, QUESTION)
    assert page.locator(".program code").all_inner_texts() == [
        candidate["output"] for candidate in explained["candidates"]
    ]
    assert page.locator("#graph .word").all_text_contents() == QUESTION.split()

    page.locator(".program").last.click()
    last = explained["candidates"][2]
    assert page.locator("#attention tbody th").all_inner_texts() == [step["action"] for step in last["steps"]]
    assert page.locator("#tree .constructor").count() == last["tree"].count('class="constructor"')
    row = page.locator("#attention tbody tr").last
    row.hover()
    colors = row.locator("td:not(.step)").evaluate_all("all => all.map(e => getComputedStyle(e).backgroundColor)")
    assert (
        page.locator("#graph [data-item] rect").evaluate_all("all => all.map(e => getComputedStyle(e).fill)") == colors
    )
    lightness = [float(re.search(r"[\d.]+", color)[0]) for color in colors]
    assert lightness.index(min(lightness)) == last["attention"][-1].index(max(last["attention"][-1]))

    submit_question(page, " ")
    assert page.inner_text("#error") == "the sentence is empty"
    assert page.is_hidden("#result")


def test_page_shows_abstention(page, date_port):
    page.goto(f"http://127.0.0.1:{date_port}/")
    submit_question(page, "pay 5 dollars")
    submit_question(page, "pay the usual")
    assert page.inner_text("#error").startswith("abstained:")
    assert page.is_hidden("#result")


def test_page_accepts_table_and_escapes_markup(page, sql_port):
    page.goto(f"http://127.0.0.1:{sql_port}/")
    page.fill("#csv", f"name,age,{MARKUP}\n{MARKUP},50,x\nAda,36,y")
    explained = submit_question(page, "who is older than 40")
    assert explained["candidates"][0]["answer"] == [MARKUP]
    assert page.locator(".answer span").first.inner_text() == MARKUP
    assert page.locator("#attention thead .column").all_text_contents() == ["name", "age", MARKUP]
    page.fill("#csv", "name,age\nAda,")  # an empty column can be compared with any copied span
    submit_question(page, f"who is older than {MARKUP}")
    assert "".join(page.locator("#graph .word text").all_text_contents()) == f"whoisolderthan{MARKUP}"
    assert page.locator("img, b").count() == 0


def test_page_upload_is_read_by_the_server(page, sql_port, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    page.goto(f"http://127.0.0.1:{sql_port}/")
    pq.write_table(pa.table({"name": ["Ada", "Bo"], "age": [36, 52]}), tmp_path / "people.parquet")
    page.set_input_files("#file", tmp_path / "people.parquet")
    best = submit_question(page, "who is older than 40")["candidates"][0]
    assert (best["output"], best["answer"]) == ('SELECT "name" FROM "people" WHERE "age" > 40', ["Bo"])

    (tmp_path / "latin.csv").write_bytes("name,age\n\xc9a,50\n".encode("latin-1"))
    page.set_input_files("#file", tmp_path / "latin.csv")
    assert "latin.csv: the file is not UTF-8" in submit_question(page, "who is older than 40")["error"]
    page.fill("#csv", "name\tage\nCy\t70")
    assert submit_question(page, "who is older than 40")["candidates"][0]["answer"] == ["Cy"]


def test_api_docs_page_loads_no_external_resources(page, port):
    page.goto(f"http://127.0.0.1:{port}/docs")
    page.wait_for_selector(".opblock-summary-path")
    paths = page.locator(".opblock-summary-path").evaluate_all("all => all.map(e => e.dataset.path)")
    assert paths == ["/parse", "/parse/batch", "/explain", "/health", "/model"]
