"""One name means one thing in the source."""

import re
from collections import Counter
from pathlib import Path

import ralph_sandbox


def test_no_two_public_classes_share_a_name():
    # api.py has a public contract of its own, in which `Event` stands for any of the journal's.
    files = (file for file in Path(ralph_sandbox.__file__).parent.rglob("*.py") if file.name != "api.py")
    names = Counter(
        name for file in files for name in re.findall(r"^class ([A-Z]\w*)", file.read_text(), re.M)
    )
    assert [name for name, count in names.items() if count > 1] == []
