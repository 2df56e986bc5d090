"""`make docs`: writes the reference in docs/settings.md from the declarations in config/settings.py."""

import re
from pathlib import Path

from ralph_sandbox.config.declaration import Group
from ralph_sandbox.config.settings import SETTINGS, describe_default
from ralph_sandbox.config.values import Table

PAGE = Path(__file__).resolve().parent.parent / "docs" / "settings.md"
GENERATED = re.compile(r"(?<=<!-- make docs -->\n).*(?=<!-- end -->)", re.DOTALL)


def reference():
    lines = []
    for group in Group:
        lines += ["", f"| {group.value} | Default | Meaning | In a repo |", "|---|---|---|---|"]
        lines += [_row(name) for name, declared in SETTINGS.items() if declared.group is group]
    capped = ", ".join(f"`{name}`" for name, declared in SETTINGS.items() if declared.ceiling)
    lines += [
        "",
        f"A [machine-wide policy](policies.md#the-machine-wide-policy) can put a ceiling on {capped}.",
    ]
    return "\n".join(lines) + "\n\n"


def _row(name):
    declared = SETTINGS[name]
    key = f"[{name}]" if isinstance(declared.default, dict | Table) else name.rstrip("_")
    default = describe_default(name) or ("false" if declared.default is False else "none")
    meaning = f"{declared.help} [More]({declared.more})" if declared.more else declared.help.removesuffix(".")
    trust = declared.trust.value
    if declared.free_suffixes:
        trust = (
            f"{', '.join(f'`{suffix}`' for suffix in declared.free_suffixes)} freely; others after {trust}"
        )
    return f"| `{key}` | {default} | {meaning} | {trust} |"


if __name__ == "__main__":
    PAGE.write_text(GENERATED.sub(lambda _: reference(), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    print("Wrote docs/settings.md.")
