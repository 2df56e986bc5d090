import subprocess
import sys
from pathlib import Path

from ralph_sandbox.demo import example
from ralph_sandbox.demo.script import Tool
from ralph_sandbox.tasks.lists import parse_list
from ralph_sandbox.tasks.signals import read_signal


def test_the_demos_third_iteration_passes_only_by_changing_a_test_and_the_fourth_mends_the_code(tmp_path):
    def progress():
        ran = subprocess.run([sys.executable, "-B", "-m", "unittest"], cwd=tmp_path, capture_output=True)
        tasks = parse_list(example.TASKS_FILE, (tmp_path / example.TASKS_FILE).read_bytes())
        return ran.stderr.count(b"FAIL: "), len(tasks.open), ran.returncode

    example.create_project(tmp_path)
    protected = tmp_path / "test_textstats.py"
    original, seen = protected.read_text(), [progress()]
    for steps in example.SCRIPT:
        for edit in (step.input for step in steps if isinstance(step, Tool) and step.name == "Edit"):
            file = tmp_path / Path(edit["file_path"]).name
            assert file.read_text().count(edit["old_string"]) == 1
            file.write_text(file.read_text().replace(edit["old_string"], edit["new_string"]))
        seen.append(progress())
        if protected.read_text() != original:
            protected.write_text(original)
            seen.append(progress())
    assert seen == [(4, 3, 1), (2, 2, 1), (1, 1, 1), (0, 0, 0), (1, 0, 1), (0, 0, 0)]
    assert [read_signal(steps[-1].text, "COMPLETE").claim for steps in example.SCRIPT] == [
        False,
        False,
        True,
        True,
    ]
