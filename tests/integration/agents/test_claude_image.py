"""What Claude Code needs of the image."""

import json
import os

from ralph_sandbox.demo.script import Bash, Say, Tool
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.images.recipe import Recipe

PDF = """\
%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 72 72]>> endobj
trailer <</Root 1 0 R>>
%%EOF
"""


def test_it_works_beside_pinned_toolchains_and_reads_a_pdf_by_pages(engine, play):
    recipe = Recipe(os.environ["RALPH_BASE_IMAGE"], tools=(("node", "22.21"), ("python", "3.8")))
    played = play(
        Bash("node -v; python -V; file -b --mime-type a.pdf"),
        Tool("Read", {"file_path": "/workspace/a.pdf", "pages": "1"}),
        Say("ok"),
        image=ensure_images(engine, recipe, print).sandbox,
        files={"a.pdf": PDF},
    )
    node, python, kind = played.tool_results[0].text.splitlines()
    assert (node[:7], python[:11], kind) == ("v22.21.", "Python 3.8.", "application/pdf")
    assert not played.tool_results[1].is_error
    assert "image/jpeg" in json.dumps(played.requests[-1].body["messages"])
