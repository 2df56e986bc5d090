"""The shell scripts that pack the dependency cache and unpack it, each in a container with no network.

An archive holds downloads. It also holds `node_modules` if the set-up is `npm install` alone, which
spends most of its time unpacking, and which always brings that folder back in line with the manifests.
Other installers either delete the folder or skip their build steps when they find it.
"""

import re
import shlex

from ralph_sandbox.sandbox.environment import INSTALLED
from ralph_sandbox.sandbox.job import CACHE_DIR, WORKSPACE

_PLAIN_FLAGS = "no-audit|no-fund|legacy-peer-deps|ignore-scripts|prefer-offline"
_NPM_INSTALL = re.compile(rf"npm (?:install|i)(?: --(?:{_PLAIN_FLAGS}))*")
_EMPTY = f"chmod -R u+rwX {CACHE_DIR}; find {CACHE_DIR} -mindepth 1 -delete"
# Fails if the project has install scripts of its own, which may have patched any package. Otherwise it lists
# the packages that have one: such a script may read the project's files, so npm must run it again.
_LEFT_OUT = """
import json, re, sys
project, packages = sys.argv[1], json.load(sys.stdin)["packages"]
for path in (".", *(path for path in packages if "node_modules/" not in path)):
    scripts = json.load(open(f"{project}/{path}/package.json", "rb")).get("scripts", ())
    if any(re.fullmatch("(pre|post)?(install|prepare|dependencies)|prepublish", name) for name in scripts):
        sys.exit(1)
for path, package in packages.items():
    if package.get("hasInstallScript"):
        print(f"{project}/{path}")
"""


def npm_project(setup: str, folder: str) -> str | None:
    """The path whose `node_modules` is worth keeping, as the archive names it."""
    return f"{WORKSPACE}/{folder}".strip("/") if _NPM_INSTALL.fullmatch(setup.strip()) else None


def pack(project: str | None) -> str:
    """Writes the archive to standard output."""
    cache = CACHE_DIR.lstrip("/")
    tar = ["tar", "--create", "--directory=/", "--anchored", "--exclude-tag-all=pyvenv.cfg"]
    downloads = shlex.join(
        [*tar, *(f"--exclude={cache}/{path}" for path in (*INSTALLED, "npm/_logs")), cache]
    )
    # Without its lock file, npm would write one from the installed packages, fit for this platform alone.
    return f"""
        cd /; project={shlex.quote(project or "/nowhere")}; modules="$project/node_modules"
        /usr/bin/python3 -I -c {shlex.quote(_LEFT_OUT)} "$project" \\
            <"$modules/.package-lock.json" >/tmp/left-out || exec {downloads}
        find "$modules" -mindepth 1 -maxdepth 1 -name '.*' ! -name .bin ! -name .package-lock.json \\
            >>/tmp/left-out
        if [ -f "$project/package-lock.json" ]; then set -- "$project/package-lock.json"; fi
        exec {downloads} --no-wildcards --exclude-from=/tmp/left-out "$modules" "$@"
    """


def unpack(project: str | None, size: int) -> str:
    """Reads `size` bytes of archive. It replaces the cache folder, and only adds to the workspace."""
    return f"""
        cd /; project={shlex.quote(project or "/nowhere")}; modules="$project/node_modules"
        if [ -f "$project/package.json" ] && [ ! -e "$modules" ] && [ ! -L "$modules" ]; then only=
        else only={CACHE_DIR.lstrip("/")}; fi
        {_EMPTY}
        head -c {size} | tar --extract --skip-old-files $only && exit
        {_EMPTY}
        [ "$only" ] || rm -rf "$modules"
        exit 1
    """
