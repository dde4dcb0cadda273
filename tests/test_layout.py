"""The two rules of ARCHITECTURE.md that the compiler does not hold the crates to."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CRATES = sorted(manifest.parent for manifest in ROOT.glob("crates/**/Cargo.toml"))
# Connect's logical types have this in their names, in files as in topics.
CONNECTS_TYPES = "org.apache.kafka.connect.data"
NAMES = {
    "files": r"tenon_files",
    "iceberg": r"iceberg",
    "kafka": r"kafka",
    "mysql": r"mysql|mariadb",
    "postgres": r"postgres",
    "sqlite": r"sqlite",
}
THE_LIST = ROOT / "crates/cli/src/connectors.rs"
DIALECTS = (ROOT / "crates/sql", ROOT / "crates/core/src/catalog.rs")

Module = tuple[str, ...]


def sources(crate: Path) -> Iterator[tuple[Path, str]]:
    """Each file of the product, without its tests and comments."""
    for path in sorted((crate / "src").rglob("*.rs")):
        if not any(part.endswith(("tests", "tests.rs")) for part in path.relative_to(crate).parts):
            code = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", path.read_text())[0]
            yield path, re.sub(r"(?m)^\s*//.*$", "", code)


def flatten(tree: str) -> Iterator[Module]:
    """`a::{b, c::d}` as `a::b` and `a::c::d`."""
    stack: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r"\s+as\s+\w+", "", tree) + ","):
        if token == "{":
            stack.append(stack[-1] + path)
        elif token in ",}":
            if path:
                yield stack[-1] + path
            if token == "}":
                stack.pop()
        path = () if token in "{,}" else (*path, token)


def imports(code: dict[Module, str]) -> dict[Module, set[Module]]:
    """For each module, those that define what it uses. To pass a name on is not to use it."""

    def absolute(module: Module, path: Module) -> Module | None:
        if path[0] == "crate":
            return path[1:]
        if path[0] == "super":
            return absolute(module[:-1], ("self", *path[1:]))
        if path[0] == "self":
            return absolute(module, path[1:]) if path[1:2] == ("super",) else module + path[1:]
        return module + path if (*module, path[0]) in code else None

    statement = re.compile(r"(?m)^\s*(?:pub(?:\(\w+\))? )?use ([^;]+);")
    bound = {
        (*module, path[-2] if path[-1] == "self" else path[-1]): target
        for module, text in code.items()
        for tree in statement.findall(text)
        for path in flatten(tree)
        if (target := absolute(module, path))
    }

    def definer(path: Module) -> Module:
        for length in range(1, len(path) + 1):
            if path[:length] not in code:
                start = path[:length]
                return definer(bound[start] + path[length:]) if start in bound else start[:-1]
        return path

    graph = {}
    for module, text in code.items():
        body = re.sub(r"(?m)^(pub(\(\w+\))? )?mod \w+;", "", statement.sub("", text))
        written = (tuple(path.split("::")) for path in re.findall(r"\w+(?:::\w+)*", body))
        used = (
            (*module, *path) if (*module, path[0]) in bound else absolute(module, path)
            for path in written
            if len(path) > 1 or (*module, *path) in bound
        )
        graph[module] = {definer(path) for path in used if path} - {module}
    return graph


def circle(code: dict[Module, str]) -> list[str]:
    try:
        TopologicalSorter(imports(code)).prepare()
    except CycleError as error:
        return ["::".join(module) or "the root" for module in reversed(error.args[1])]
    return []


def test_a_circle_is_found_through_a_name_that_is_passed_on() -> None:
    code = {(): "mod a;\nmod b;\npub use a::A;", ("a",): "use crate::b::{B};\nstruct A(B);"}
    assert not circle(code | {("b",): "struct B;"})
    assert set(circle(code | {("b",): "use crate::A;\nstruct B(A);"})) == {"a", "b"}


@pytest.mark.parametrize("crate", CRATES, ids=lambda crate: crate.name)
def test_no_module_imports_itself_through_others(crate: Path) -> None:
    code = {}
    for path, text in sources(crate):
        parts = path.relative_to(crate / "src").with_suffix("").parts
        code[parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts] = text
    assert not circle(code)


@pytest.mark.parametrize("connector", NAMES)
def test_only_its_own_crate_and_the_list_name_a_connector(connector: str) -> None:
    assert (ROOT / "crates/connectors" / connector).is_dir()
    # The embedded catalog is a SQLite file, which has nothing to do with that connector.
    allowed = {connector, "iceberg"} if connector == "sqlite" else {connector}
    found = [
        f"{path.relative_to(ROOT)}: {line.strip()}"
        for crate in CRATES
        if crate.name not in allowed
        for path, text in sources(crate)
        if connector not in ("mysql", "postgres") or not any(map(path.is_relative_to, DIALECTS))
        for line in text.splitlines()
        if path != THE_LIST and re.search(NAMES[connector], line.replace(CONNECTS_TYPES, ""), re.I)
    ]
    assert not found
