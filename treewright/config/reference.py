"""Generate the manual's config key tables. Run this module with the page's path to update them."""

import itertools
import json
import sys
from pathlib import Path

from treewright.config.keys import get_config_fields

GENERATED_SECTION_MARKER = (
    "<!-- Generated from the config classes: python -m treewright.config.reference docs/configuration.md -->"
)


def regenerate_key_tables(page: str) -> str:
    """Return `page` with everything after `GENERATED_SECTION_MARKER` regenerated."""
    lines = [page.partition(GENERATED_SECTION_MARKER)[0] + GENERATED_SECTION_MARKER]
    for section, fields in itertools.groupby(get_config_fields().items(), lambda item: item[0].partition(".")[0]):
        lines += ["", f"### {section}", "", "| key | default | meaning |", "| --- | --- | --- |"]
        for key, field in fields:
            default = field.get_default(call_default_factory=True)
            default_text = "required" if field.is_required() else f"`{json.dumps(default).strip(chr(34))}`"
            lines.append(f"| `{key}` | {default_text} | {field.description} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(regenerate_key_tables(file.read_text(encoding="utf-8")), encoding="utf-8")
