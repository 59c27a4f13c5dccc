"""A parser as an MLflow pyfunc. MLflow stores this file in place of a pickle, and runs it to load the model."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc import PythonModel


class ParserModel(PythonModel):  # type: ignore[misc]
    """Maps each input sentence to a row of `text`, `output`, `score` and `error`.

    These are followed by `answer` for SQL, and `confidence` if the model is calibrated. Relative dates are resolved
    against the inference parameter `reference_time`.
    """

    def load_context(self, context: Any) -> None:
        from treewright.models.parser import Parser

        # Loading a pyfunc already executes its code, so plug-ins need no separate opt-in.
        self.parser = Parser.load(context.artifacts["model"], plugins=True)

    # MLflow derives input validation from type hints here, and they cannot express this model's signature.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        import pandas

        texts = [text if isinstance(text, str) else "" for text in model_input.iloc[:, 0]]
        reference_time = (params or {}).get("reference_time") or None
        columns = ["text", "output", "score", "error"]
        if "table" not in model_input or model_input.shape[1] == 1:
            records = [parse.record() for parse in self.parser.parse(texts, reference_time=reference_time)]
        else:
            records, columns = (
                self._parse_with_tables(texts, list(model_input["table"]), reference_time),
                [*columns, "answer"],
            )
        columns += ["confidence"] * bool(self.parser.card.calibration)
        return pandas.DataFrame(
            [[record.get(name) for name in columns] for record in records], columns=columns, dtype=object
        )

    def _parse_with_tables(
        self, texts: list[str], table_texts: list[Any], reference_time: str | None
    ) -> list[dict[str, Any]]:
        """Parse each text with its table. An invalid table does not affect other rows. Answers are JSON lists."""
        from pydantic import TypeAdapter

        from treewright.preprocessing.sentences import Table

        adapter = TypeAdapter(Table)

        @cache  # rows with the same JSON share one table, so its column types are inferred once
        def parse_table(table_text: str) -> Table:
            fields = {"name": "table"} | json.loads(table_text)
            table = adapter.validate_python({key: fields.get(key) for key in ("name", "columns", "types")})
            rows = TypeAdapter(tuple[tuple[Any, ...], ...] | None).validate_python(fields.get("rows"))
            return replace(table, rows=rows)

        tables = {}
        for index, table_text in enumerate(table_texts):
            with suppress(TypeError, ValueError):
                tables[index] = parse_table(table_text)
        error = 'the table must be JSON such as {"columns": ["name", "age"], "rows": [["Ada", 36]]}'
        records = [{"text": text, "error": error} for text in texts]
        parses = self.parser.parse(
            [texts[index] for index in tables], list(tables.values()), reference_time=reference_time
        )
        for index, parse in zip(tables, parses, strict=True):
            record = parse.record()
            records[index] = record | ({"answer": json.dumps(record["answer"])} if "answer" in record else {})
        return records


set_model(ParserModel())
