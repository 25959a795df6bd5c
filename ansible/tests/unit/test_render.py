import random
import re

from markdown_it import MarkdownIt
from plugin_utils.audit import audit, render

PIECES = ["`", "``", "|", "\\", "\n", "\r", "# ", "<b>", "[a](b)", "![", "*x*", "&amp;", "\x1b[2J", "\u202e", " ", "a"]


def report(text):
    finding = {"code": "sysctl_conflict", "severity": "error", "subject": text, "message": text, "fix": text}
    finding["blocks"] = True
    result = {
        "failed": True,
        "ready": False,
        "actions": [],
        "findings": [finding],
        "checks": [],
        "untested": text,
        "proxy_mode": "iptables",
        "proxy_modes": {m: {"viable": False, "running": False, "reason": text} for m in audit.cluster.MODES},
        "host": {"distribution": text, "kernel": text, "prepared_mode": ""},
    }
    return audit.report({"a": audit.examine(result, "auto"), "b": {"unreachable": True, "msg": text}})


def structure(text):
    html = MarkdownIt("commonmark").enable("table").render(render.markdown(report(text)))
    return [tag for tag in re.findall("<[^>]*>", html) if "code" not in tag]


def test_text_from_a_host_stays_text():
    rng, plain = random.Random(1), structure("x")
    assert plain.count("<td>") == 16
    for _ in range(300):
        text = "x" + "".join(rng.choices(PIECES, k=8))
        assert structure(text) == plain, text
        printed = render.text(report(text))
        assert printed.replace("\n", "").isprintable(), text


def test_findings_are_grouped_by_cause():
    same = {"unreachable": True, "msg": "timed out"}
    (cause,) = audit.report({"a": same, "b": same, "c": {"unreachable": True, "msg": "refused"}})["findings"]
    assert cause["hosts"] == ["a", "b", "c"]
    assert [wording["hosts"] for wording in cause["wordings"]] == [["a", "b"], ["c"]]
