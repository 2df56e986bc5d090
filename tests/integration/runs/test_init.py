"""What `init` writes passes `check` unedited."""

import json
import os
import pty
import subprocess
import sys

from tests.support.repos import write_files

PROJECT = {
    "web/package.json": json.dumps({"packageManager": "pnpm@9.15.9", "scripts": {"build": "node build.js"}}),
    "web/build.js": "console.log('built by', process.env.npm_config_user_agent)",
    "api/pyproject.toml": '[project]\nname = "shop"\nversion = "1"\ndependencies = ["six"]\n',
    "api/tests/test_shop.py": (
        "import os, six\n\ndef test_shop():\n"
        "    assert os.path.isdir('data') and 'HTTPS_PROXY' not in os.environ\n"
    ),
    ".github/workflows/ci.yml": (
        "jobs:\n  test:\n    steps:\n      - with: {node-version: 20}\n"
        "      - run: cd api && mkdir data && pytest\n"
    ),
}


def test_on_a_terminal_init_offers_check_which_passes_for_projects_in_subfolders(repo, images):
    write_files(repo, PROJECT)
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as typed, os.fdopen(terminal, "wb") as tty:
        typed.write(b"\n")
        command = [sys.executable, "-P", "-m", "ralph_sandbox", "init"]
        done = subprocess.run(
            command, cwd=repo, stdin=tty, stderr=tty, stdout=subprocess.PIPE, text=True, check=False
        )
    assert done.returncode == 0, done.stdout
    assert "built by pnpm/9.15.9" in done.stdout
    assert "1 passed" in done.stdout
