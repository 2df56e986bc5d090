"""`make pictures`: runs the demo, and photographs its dashboard and its report into docs/."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from ralph_sandbox.core import events as ev
from ralph_sandbox.store.journal import Reader, Writer
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.dashboard.app import Dashboard
from tests.support.browser import chromium, tab

DOCS = Path(__file__).resolve().parent.parent / "docs"
TERMINAL = (132, 32)
PAGE_WIDTH = 1080
SHARPNESS = 1.5


def run_demo(store: Store) -> RunDir:
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "CLAUDE_"))
    }
    command = [sys.executable, "-m", "ralph_sandbox", "demo", "--json"]
    done = subprocess.run(command, env=env | {"RALPH_STATE_DIR": str(store.root)}, stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit("The demo did not complete, so there are no new pictures.")
    return store.find(json.loads(done.stdout)["run_id"], Path.cwd())


def rewound(run: RunDir, store: Store) -> RunDir:
    """The run as it stood at its last tool call, moved to now. The demo is too quick to catch live."""
    events = list(Reader(run.journal).read())
    last = max(n for n, event in enumerate(events) if isinstance(event, ev.Activity) and event.kind == "tool")
    copy, shift = store.create(), time.time() - events[last].at
    writer = Writer(copy.journal)
    for event in events[: last + 1]:
        writer.append(replace(event, at=event.at + shift))
    writer.close()
    return copy


async def dashboard_svg(run: RunDir, store: Store) -> str:
    dashboard = Dashboard(store, run, resume=print)
    with run.lock():
        async with dashboard.run_test(size=TERMINAL) as pilot:
            await pilot.pause(1.5)
            svg = dashboard.export_screenshot()
    # It names a web font, and the browser is offline.
    return re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("Fira Code", "DejaVu Sans Mono")


def photograph(svg: str, report: Path) -> None:
    options = {"device_scale_factor": SHARPNESS, "color_scheme": "light"}
    with chromium() as browser, tab(browser, report.as_uri(), (PAGE_WIDTH, 800), **options) as opened:
        page = opened.page
        last = page.locator("#iterations").bounding_box()
        area = {"x": 0, "y": 0, "width": PAGE_WIDTH, "height": last["y"] + last["height"] + 28}
        page.screenshot(path=DOCS / "report.png", full_page=True, clip=area)
        page.goto("about:blank")
        page.set_content(svg)
        page.locator("svg").screenshot(path=DOCS / "dashboard.png", omit_background=True)


def main() -> None:
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory(prefix="ralph-pictures-") as folder:
        store = Store(Path(folder))
        run = run_demo(store)
        try:
            photograph(asyncio.run(dashboard_svg(rewound(run, store), store)), run.report)
        finally:
            shutil.rmtree(run.state().repo)
    print("Wrote docs/dashboard.png and docs/report.png.")


if __name__ == "__main__":
    main()
