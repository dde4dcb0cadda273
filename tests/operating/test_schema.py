"""`tenon schema` has just the keys that a spec may have, and `completions` knows the commands."""

import copy
import json
import re
import subprocess
from collections.abc import Iterator

import jsonschema
import pytest

from support.manual import load_yaml
from support.process import BAD_SPEC, ROOT, Tenon
from support.specs import Spec, from_files, step, table

Place = tuple[str | int, ...]
VALID = from_files(table("a.csv", "b.csv", step("depot.csv"), metadata=[{"from": "op"}]))


@pytest.fixture
def schema(tenon: Tenon) -> Spec:
    return dict(json.loads(tenon.spawn(tenon.binary, "schema").finish().stdout))


def sections(schema: Spec, place: Place = ()) -> Iterator[tuple[Place, set[str]]]:
    for form in schema.get("anyOf", []):
        yield from sections(form, place)
    if "items" in schema:
        yield from sections(schema["items"], (*place, 0))
    if isinstance(schema.get("additionalProperties"), dict):
        yield from sections(schema["additionalProperties"], (*place, "any"))
    if "properties" in schema:
        yield place, set(schema["properties"])
        for key, value in schema["properties"].items():
            yield from sections(value, (*place, key))


def test_each_section_has_the_keys_that_the_reader_knows_and_the_manual_lists(
    tenon: Tenon, schema: Spec
) -> None:
    manual, found = (ROOT / "docs/spec.md").read_text(), list(sections(schema))
    assert len(found) > 10
    for place, keys in found:
        spec = copy.deepcopy(VALID)
        if "maintenance" in place:
            spec["sink"] = {}
        if "schemaRegistry" in place:
            kafka = "kafka://127.0.0.1:9"
            spec["source"], spec["sink"] = {"kind": "kafka", "uri": kafka}, {"uri": kafka}
            spec["tables"][0]["enrich"][0]["source"] = {"uri": kafka, "topic": "depots"}
        if "references" in place:
            spec["references"] = {"any": dict(spec["tables"][0]["enrich"][0]["source"])}
        section = spec
        for key in place:
            section = section[key] if isinstance(key, int) else section.setdefault(key, {})
        section["qqqqqqqq"] = 1
        errors = tenon.check(spec, "--offline", status=BAD_SPEC).errors
        known = re.search(r"unknown key `qqqqqqqq`.*?choose from (.*?)$", errors, re.S | re.M)
        assert known, errors
        assert set(re.findall(r"`(\w+)`", known[1])) == keys, place
        assert not [key for key in keys if not re.search(rf"[`.{{]{key}[`.:]", manual)]


def test_it_accepts_the_examples_and_refuses_mistakes(schema: Spec) -> None:
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    paths = [*ROOT.glob("examples/*/pipeline.yaml"), ROOT / "deploy/workers.yaml"]
    for spec in [VALID, *(load_yaml(path.read_text()) for path in paths)]:
        validator.validate(spec)
    for mistake in ({"joinType": "outer"}, {"refresh": 5}, {"maxRows": "many"}, {"onn": {}}):
        assert not validator.is_valid(from_files(table("a", "b", step("c.csv") | mistake)))


def test_bash_completes_commands_and_options(tenon: Tenon) -> None:
    script = tenon.spawn(tenon.binary, "completions", "bash").finish().stdout
    for words, expected in (("tenon ver", "verify"), ("tenon run --li", "--listen")):
        *_, before, last = words.split()
        ask = f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _tenon tenon {last} {before}"
        command = ["bash", "-c", f'{script}\n{ask}; echo "${{COMPREPLY[@]}}"']
        assert subprocess.check_output(command, text=True).strip() == expected
