from __future__ import annotations

import re

from tests.tools import findings_doc


def test_the_page_is_current() -> None:
    current = findings_doc.PAGE.read_text(encoding="utf-8") == findings_doc.render()
    assert current, "run: python -m tests.tools.findings_doc"


def test_every_rule_has_a_plain_code_and_whole_sentences() -> None:
    for rule in findings_doc.all_rules():
        assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", rule.code)
        assert rule.cause.endswith("."), rule.code
        assert rule.fix.endswith("."), rule.code
