import json
from datetime import date, datetime, timedelta, timezone
from itertools import count

import pytest

import treewright
from treewright import TreewrightError, prediction
from treewright.orchestration.tracking.model_logging import log_model
from treewright.orchestration.tracking.runs import Tracker, TrackingConfig
from treewright.pipeline import predict, prediction_records
from treewright.pipeline.config import JobConfig

TOMORROW = "book a table tomorrow"


def get_dates(outputs):
    return [json.loads(output)["arguments"]["date"] for output in outputs]


def read_dates(text):
    return get_dates(json.loads(line)["output"] for line in text.splitlines())


def mock_clock(monkeypatch, module):
    """Each call of `now` returns the next day, from 1 January 2030."""
    days = count(1)

    class MockDatetime(datetime):
        @classmethod
        def now(cls):
            return datetime(2030, 1, next(days))

    monkeypatch.setattr(module, "datetime", MockDatetime)


@pytest.fixture
def input_file(tmp_path):
    path = tmp_path / "input.jsonl"
    path.write_text("".join(json.dumps({"text": TOMORROW, "id": index}) + "\n" for index in range(3)))
    return path


@pytest.mark.parametrize(
    "value",
    [
        "2024-02-28",
        "2024-02-28T23:30:00-08:00",
        " 2024-02-28 09:30",
        date(2024, 2, 28),
        datetime(2024, 2, 28, 0, 30, tzinfo=timezone(timedelta(hours=9))),
    ],
)
def test_predict_counts_from_wall_clock_reference_time(date_model, value):
    (line,) = treewright.predict(date_model, [TOMORROW], reference_time=value)
    assert get_dates([line["output"]]) == ["2024-02-29"]


@pytest.mark.parametrize("value", ["", "tomorrow", "2024-02-30", "02/03/2024", 20240228])
def test_predict_rejects_invalid_reference_time(date_model, input_file, tmp_path, value):
    with pytest.raises(TreewrightError, match=f"is {value!r}; pass an ISO 8601"):
        treewright.predict(date_model, file=input_file, reference_time=value)
    with pytest.raises(TreewrightError, match="ISO 8601"):
        treewright.predict_in_bulk(date_model, [input_file], tmp_path / "output.jsonl", reference_time=value)


def test_parse_takes_one_reference_time_per_text(date_model):
    parser = treewright.load(date_model)
    parses = parser.parse([TOMORROW] * 2, reference_time=["2030-12-31", date(2001, 1, 1)])
    assert get_dates(parse.output for parse in parses) == ["2031-01-01", "2001-01-02"]
    with pytest.raises(TreewrightError, match="has 1 values"):
        parser.parse([TOMORROW] * 2, reference_time=["2030-12-31"])


def test_options_that_model_cannot_use_are_rejected(weak, input_file, tmp_path):
    parser, table = treewright.load(weak.model), treewright.Table("people", ("name",), ("text",))
    for call in (
        lambda: parser.parse(["hello"], reference_time="2030-01-01"),
        lambda: treewright.predict(weak.model, file=input_file, reference_time="2030-01-01"),
        lambda: treewright.predict_in_bulk(weak.model, [input_file], tmp_path / "out", reference_time="2030-01-01"),
        lambda: parser.parse(["hello", "bye"], [None, table]),
        lambda: predict.predict_files(weak.model, [str(input_file)], str(tmp_path / "out"), table=table),
        lambda: treewright.create_app(parser, table=table),
        lambda: treewright.serve(weak.model, port=0, table=table),
    ):
        with pytest.raises(TreewrightError, match="does not apply"):
            call()


def test_predict_command_passes_reference_time(date_model, input_file, tmp_path, run):
    command = "predict", date_model, "--reference-time", "2030-12-31"
    assert get_dates([run(*command, TOMORROW)[1]]) == ["2031-01-01"]
    assert read_dates(run(*command, "--input", input_file)[1]) == ["2031-01-01"] * 3
    run(*command, "--input", input_file, "--output", "output.jsonl", "--workers", 1)
    assert read_dates((tmp_path / "output.jsonl").read_text()) == ["2031-01-01"] * 3


def test_predict_reads_clock_once_per_file(date_model, input_file, monkeypatch):
    mock_clock(monkeypatch, prediction)
    monkeypatch.setattr(prediction_records, "BATCH", 1)
    assert get_dates(line["output"] for line in treewright.predict(date_model, file=input_file)) == ["2030-01-02"] * 3


@pytest.mark.parametrize(
    ("first_time", "second_time", "finished_count", "changes_input", "expected"),
    [
        (None, None, 1, False, "2030-01-02"),
        (None, None, 0, False, "2030-01-03"),
        (None, None, 1, True, "2030-01-03"),
        (None, "2040-01-01", 1, False, "2040-01-02"),
        ("2020-01-01", "2040-01-01", 1, False, "2040-01-02"),
    ],
)
def test_predict_files_uses_one_time_after_interruption(
    date_model, input_file, tmp_path, monkeypatch, first_time, second_time, finished_count, changes_input, expected
):
    completed_units = []

    def run_job(task, units, get_finished, *_):
        process_unit = task.start()
        for unit in [unit for unit in units if unit not in get_finished()]:
            if len(completed_units) == max_units:
                raise KeyboardInterrupt
            process_unit(unit)
            completed_units.append(unit)

    mock_clock(monkeypatch, predict)
    monkeypatch.setattr(predict, "run_job", run_job)
    arguments = date_model, [str(input_file)], str(tmp_path / "output.jsonl"), JobConfig(shard_rows=1)
    max_units = finished_count
    with pytest.raises(KeyboardInterrupt):
        predict.predict_files(*arguments, reference_time=first_time)
    if changes_input:
        input_file.write_text(input_file.read_text().replace('"id": 2', '"id": 9'))
    max_units = None
    predict.predict_files(*arguments, reference_time=second_time)
    assert read_dates((tmp_path / "output.jsonl").read_text()) == [expected] * 3
    assert len(completed_units) == (3 if expected == "2030-01-02" else 3 + finished_count)


def test_pyfunc_takes_reference_time_and_abstains(client, date_model):
    import mlflow.pyfunc

    run = Tracker(TrackingConfig(experiment="dates")).open_run("dates", None)
    with run.running():
        uri = log_model(run, date_model)
    model = mlflow.pyfunc.load_model(client.get_logged_model(uri.removeprefix("models:/")).artifact_location)
    rows = model.predict([TOMORROW, "pay the usual"], params={"reference_time": "2030-12-31"})
    assert get_dates(rows["output"][:1]) == ["2031-01-01"]
    assert (rows["output"][1], rows["error"][1][:10]) == (None, "abstained:")
    assert get_dates(model.predict(["book a table on 3 May 2021"])["output"]) == ["2021-05-03"]
    with pytest.raises(TreewrightError, match="ISO 8601"):
        model.predict([TOMORROW], params={"reference_time": "soon"})
