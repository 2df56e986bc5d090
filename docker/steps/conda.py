"""Installs a toolchain's packages into $PREFIX, and links their programs into $BIN.

Arguments: the toolchain's name, its versions in order of preference (joined by `|`), and its packages.
"""

import asyncio
import json
import os
import re
import sys
from bisect import bisect
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, SolverError
from rattler.networking.middleware import RetryMiddleware

BUILD, PREFIX, BIN = (Path(os.environ[name]) for name in ("BUILD", "PREFIX", "BIN"))
# conda's compilers are large, and cannot see the libraries that apt installs. The system's are used instead.
COMPILERS = re.compile(
    r"(gcc|gxx|gfortran|binutils|ld|sysroot|kernel-headers|lib\w+-devel)(_impl)?_linux-.*|libsanitizer|gcc|gxx"
)
NEIGHBOURS = 4
# The version that the image has from apt, where the toolchain's own script offers that one too.
SYSTEM_VERSION = os.environ.get("SYSTEM_VERSION")


async def main(tool: str, wanted: str, packages: list[str]) -> None:
    # The default client would also look for cloud credentials.
    client = rattler.Client([RetryMiddleware()])
    gateway = rattler.Gateway(BUILD / "repodata", client=client)
    channel, versions = await find_channel(gateway, packages[0])
    choice, records = await choose(gateway, channel, versions, tool, wanted, packages)
    if records := [record for record in records if not COMPILERS.fullmatch(record.name.normalized)]:
        await rattler.install(records, PREFIX, BUILD / "packages", show_progress=False, client=client)
        link_programs(packages)
    version = next((one.version for one in records if one.name.normalized == packages[0]), SYSTEM_VERSION)
    passed_over = wanted.split("|")[: wanted.split("|").index(choice)]
    note = f", as there is no {' or '.join(passed_over)}" if passed_over else ""
    (BUILD / "passed-over").write_text("".join(passed_over))
    print(f"ralph-say: Installed {tool} {version}{note}.")


async def find_channel(
    gateway: rattler.Gateway, package: str
) -> tuple[rattler.Channel, list[rattler.Version]]:
    """The first of the host's mirrors that answers, and the versions of `package` that it has."""
    mirrors = json.loads((BUILD / "conda.json").read_text())
    problems = []
    for mirror in mirrors or [{"url": "conda-forge", "source": ""}]:
        channel = rattler.Channel(mirror["url"])
        try:
            found = await gateway.query(
                [channel], [rattler.Subdir.current(), "noarch"], [package], recursive=False
            )
        except GatewayError as error:
            where = f" at the mirror named in {mirror['source']}" if mirror["source"] else ""
            problems.append(f"Could not read conda-forge{where}: {reason(error)}")
        else:
            return channel, sorted({record.version for subdir in found for record in subdir})
    raise failure(
        problems, "Check the network, or set `channel_alias` in ~/.condarc to your company's mirror."
    )


async def choose(
    gateway: rattler.Gateway,
    channel: rattler.Channel,
    versions: list[rattler.Version],
    tool: str,
    wanted: str,
    packages: list[str],
) -> tuple[str, list[rattler.RepoDataRecord]]:
    """The first choice that can be installed, and all that it needs: nothing, if the system's will do."""
    system = [rattler.Version(SYSTEM_VERSION)] if SYSTEM_VERSION else []
    releases = sorted(version for version in versions + system if re.fullmatch(r"[\d.]+", str(version)))
    problems = []
    for choice in wanted.split("|"):
        spec = rattler.VersionSpec(as_range(choice))
        if as_range(choice) != "*" and any(map(spec.matches, system)):
            return choice, []
        matching = [release for release in releases if spec.matches(release)]
        if not matching:
            continue
        bounds = (as_range(choice), f"<={matching[-1]}")  # the second keeps out a newer release candidate
        try:
            return choice, await rattler.solve(
                [channel],
                [*packages, *(f"{packages[0]} {bound}" for bound in bounds)],
                gateway=gateway,
                virtual_packages=rattler.VirtualPackage.detect(),
            )
        except SolverError as error:
            problems.append(f"{tool} {choice} cannot be installed here: {reason(error)}")
    missing = f"conda-forge has no {tool} {wanted} for {rattler.Subdir.current()}."
    if releases:
        missing += f" The nearest are {', '.join(nearest(releases, wanted))}."
    raise failure(
        problems or [missing], f"Change image.tools.{tool}, or name an image that has it in image.base."
    )


def as_range(choice: str) -> str:
    if choice == "latest":
        return "*"
    return f"{choice}.*" if re.fullmatch(r"[\d.]+", choice) else choice


def nearest(releases: list[rattler.Version], wanted: str) -> list[str]:
    """The versions on either side of the wanted one, written with as many parts as it has."""
    number = (re.findall(r"\d+(?:\.\d+)*", wanted) or ["0"])[0]
    parts = number.count(".") + 1
    known = list(dict.fromkeys(".".join(str(release).split(".")[:parts]) for release in releases))
    place = bisect([rattler.Version(version) for version in known], rattler.Version(number))
    return known[max(0, place - NEIGHBOURS) : place + NEIGHBOURS]


def link_programs(names: list[str]) -> None:
    """Leaves out the programs of dependencies, such as openssl, which would shadow the system's."""
    for path in PREFIX.glob("conda-meta/*.json"):
        record = json.loads(path.read_text())
        for program in (PREFIX / file for file in record["files"] if record["name"] in names):
            if program.parent == PREFIX / "bin" and os.access(program, os.X_OK):
                (BIN / program.name).unlink(missing_ok=True)
                (BIN / program.name).symlink_to(program)


def reason(error: Exception) -> str:
    """On one line, and without the token that a channel's URL may hold in its path."""
    return re.sub(r"/t/[^/]+/", "/t/***/", " ".join(str(error).split()))


def failure(causes: list[str], next_step: str) -> SystemExit:
    for cause in causes:
        print(f"ralph-cause: {cause}")
    print(f"ralph-next: {next_step}")
    return SystemExit(1)


if __name__ == "__main__":
    code = 0
    try:
        asyncio.run(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
    except SystemExit:  # from `failure`, which has printed the cause
        code = 1
    # Skip Python's shutdown: with rattler's threads still alive, it can crash and so fail a good build.
    sys.stdout.flush()
    os._exit(code)
