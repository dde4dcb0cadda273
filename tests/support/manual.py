"""The pages of the manual, and the examples in them."""

import re
from pathlib import Path
from typing import Any

import yaml

from support.process import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks(language: str, *pages: Path) -> list[str]:
    fences = (fence for page in pages or PAGES for fence in FENCE.findall(page.read_text()))
    found = [text for named, text in fences if named == language]
    assert found, f"no {language} in {pages}"
    return found


def load_yaml(text: str) -> Any:
    """PyYAML would read the key `on` as true."""
    return yaml.safe_load(re.sub(r"\bon:", '"on":', text))
