import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
SOURCES = [path for top in ("plugins", "playbooks", "roles") for path in (ROOT / "ansible" / top).rglob("*.py")]


def foreign_private_names(source):
    """Return the private attributes and modules that a file uses without defining them."""
    nodes = list(ast.walk(ast.parse(source)))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    used = {node.attr for node in attributes}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("ansible"):
            used |= {*node.module.split("."), *(name.name for name in node.names)}
    return {name for name in used - own if re.match("_[a-zA-Z]", name)}


def test_one_file_holds_ansibles_private_names():
    assert [path.name for path in SOURCES if foreign_private_names(path.read_text())] == ["internals.py"]


def test_every_code_has_one_meaning_on_the_findings_page():
    headings = re.findall("^## (.*)", (ROOT / "docs/findings.md").read_text(), re.MULTILINE)
    assert len(headings) == len(set(headings))
    source = "".join(path.read_text() for path in SOURCES)
    given = set(re.findall(r'(?:findings\.(?:for_module|of_audit)\(|_unseen\("\w+",)\s*"(\w+)"', source))
    assert given > {"peer_not_seen", "no_common_mode", "unreachable"}
    assert given <= set(headings)
