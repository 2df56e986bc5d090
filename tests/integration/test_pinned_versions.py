import re

from ralph_sandbox.launch.pinned_versions import unmet_pins
from tests.support.repos import write_files


def test_one_line_names_each_pin_that_the_image_lacks_and_the_image_is_asked_once(
    engine, run_id, images, tmp_path
):
    files = {".nvmrc": "12", "go.mod": "go 1.22", "pyproject.toml": '[project]\nrequires-python = ">=3.9"'}
    write_files(tmp_path, files)
    (line,) = unmet_pins(engine, run_id, images.sandbox, tmp_path, tmp_path, {})
    assert re.fullmatch(
        r"\.nvmrc asks for node 12, but the image has \d\d\.\d+\.\d+; "
        r"go\.mod asks for go 1\.22, but the image has none\. "
        r'Set `tools = \{ node = "12", go = ">=1\.22" \}` under \[image\] in ralph\.toml\.',
        line,
    )
    assert unmet_pins(None, run_id, images.sandbox, tmp_path, tmp_path, {}) == [line]
    assert unmet_pins(None, run_id, images.sandbox, tmp_path, tmp_path, {"node": "24", "go": "latest"}) == []


def test_the_image_is_not_asked_when_nothing_usable_is_pinned(tmp_path):
    write_files(tmp_path, {"package.json": "{", ".nvmrc": "whichever"})
    assert unmet_pins(None, "run", "image", tmp_path, tmp_path, {}) == []
