"""What is copied from the user's Claude Code folder, what is left out, and what they are told."""

import os

import pytest
from pydantic import ValidationError

from ralph_sandbox.agents.protocol import OwnClaude
from ralph_sandbox.config.tables import OwnClaudeSettings
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.user_claude.own_files.copier import MAX_BYTES, MAX_FILES
from ralph_sandbox.user_claude.own_files.notices import own_notices
from ralph_sandbox.user_claude.own_files.selection import own_copies
from tests.support import claude_folder as own
from tests.support.claude_folder import SECRET, write

SKILL = {"skills/a/SKILL.md": "A skill."}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    return write(tmp_path, {".ssh/id_rsa": SECRET, ".config/tool/hosts.yml": SECRET, "repo/README.md": ""})


@pytest.fixture
def folder(home):
    return own.with_login_and_history(home / "claude")


@pytest.fixture
def copied(home):
    return lambda **settings: own_copies(OwnClaudeSettings(**settings), home / "repo")


@pytest.fixture
def told(home):
    return lambda **settings: "\n".join(own_notices(OwnClaudeSettings(**settings), home / "repo"))


def test_until_the_user_chooses_nothing_is_copied_and_one_line_names_it_all(home, folder, copied, told):
    assert told() == ""
    write(folder, {**SKILL, "CLAUDE.md": "Rule.", "agents/.DS_Store": ""})
    own.install_plugin(folder, "kit", {"README.md": ""})
    own.amend(folder / ".claude.json", "mcpServers", {"db": {"command": "db"}})
    write(home, {"repo/.claude/settings.json": {"enabledPlugins": {"team@shop": True, "old@shop": False}}})
    (line,) = told().splitlines()
    assert (
        "your CLAUDE.md, skills, plugins; the repo's enabledPlugins (team@shop); your MCP servers (db)"
        in line
    )
    assert 'config.toml, set load = "all"' in line
    assert copied() == copied(load="none") == OwnClaude()
    assert told(load="none") == ""
    assert "enabledPlugins (team@shop). Under" in told(load="skills", mcp_servers=[])


def test_only_the_chosen_kinds_are_copied_less_what_is_skipped(folder, copied, told):
    write(folder, {**SKILL, "skills/b/SKILL.md": "", "skills/a/.git/config": "", "CLAUDE.md": "Rule."})
    assert set(copied(load="skills", skip="skills/b").files) == set(SKILL)
    assert told(load="skills", skip="skills/b") == ""
    assert "skill/b matches nothing" in told(load="skills", skip="skill/b")
    with pytest.raises(ValidationError, match="not a glob in your Claude folder"):
        OwnClaudeSettings(skip="../a")


@pytest.mark.parametrize("name", ["CLAUDE.md", "rules/x.md", "agents", "skills/b", "skills/a/x.md"])
@pytest.mark.parametrize(
    "target",
    [
        "claude/.credentials.json", "claude/.claude.json", "claude/history.jsonl", "claude/settings.json",
        "claude/projects", "claude/projects/a/memory/MEMORY.md", "claude/plans", "claude", ".", ".ssh",
        ".ssh/id_rsa", ".config/tool/hosts.yml", ".config", ".claude-work/plans/plan.md",
    ],
)  # fmt: skip
def test_no_link_brings_in_a_login_or_history(home, folder, copied, told, name, target):
    write(home, {".claude-work/plans/plan.md": SECRET})
    write(folder, {**SKILL, "rules/a.md": ""})
    (folder / name).symlink_to(home / target)
    assert SECRET not in "".join(copied(load="all").files.values())
    assert f"Left out of your Claude files: {name}" in told(load="all")


def test_no_hard_link_import_plugin_or_moved_folder_brings_them_in_either(home, folder, copied):
    (folder / "plans").rename(home / "moved")
    (folder / "plans").symlink_to(home / "moved")
    imports = (
        "@.credentials.json @~/.ssh/id_rsa @~/.config/tool/hosts.yml @paste-cache/1.txt @~/moved/plan.md"
    )
    write(folder, {**SKILL, "CLAUDE.md": f"{imports} @skills/a/x.md", "skills/a/.env": SECRET})
    os.link(folder / ".credentials.json", folder / "skills/a/x.md")
    (own.install_plugin(folder, "kit", {"README.md": ""}) / "config").symlink_to(home / ".config")
    own.install_plugin(folder, "all", {}, installPath=str(home))
    found = copied(load="all")
    assert SECRET not in "".join(found.files.values())
    assert found.plugins == ("own-plugins/kit",)


def test_the_links_of_dotfile_managers_are_followed(home, folder, copied, told):
    names = ("CLAUDE.md", "agents/a.md", "skills/a/SKILL.md", "skills/a/run.sh", "skills/b/SKILL.md")
    dotfiles = write(home / "dotfiles", dict.fromkeys((*names, "skills/b/run.sh"), "#!"))
    (folder / "skills/b").mkdir(parents=True)
    for name in ("CLAUDE.md", "agents", "skills/a", "skills/b/SKILL.md", "skills/b/run.sh"):
        (folder / name).symlink_to(dotfiles / name)
    found = copied(load="all")
    assert set(found.files) == set(found.executables) == {*names, "skills/b/run.sh"}
    assert told(load="all") == ""


def test_loops_broken_links_and_pipes_are_named_and_stop_nothing(folder, copied, told):
    skill = write(folder, SKILL) / "skills/a"
    for name, target in {"loop": ".", "self": "self", "gone": "nowhere"}.items():
        (skill / name).symlink_to(target)
    os.mkfifo(skill / "pipe")
    assert set(copied(load="all").files) == set(SKILL)
    assert all(f"skills/a/{name} " in told(load="all") for name in ("loop", "self", "gone", "pipe"))


def test_imports_are_followed_as_claude_code_reads_them(home, folder, copied, told):
    passed_over = "`@code.md` me@code.md @someone\n```\n@code.md\n```\n<!-- @code.md -->\n"
    write(home, {"notes/a.md": "A @b.md", "notes/b.md": "B @a.md"})
    write(folder, {"CLAUDE.md": f"{passed_over}@~/notes/a.md#top\r\n@gone.md", "code.md": "Code."})
    assert copied(load="instructions").files == {
        "CLAUDE.md": f"{passed_over}@~/.claude/imports/1/a.md#top\r\n@gone.md",
        "imports/1/a.md": "A @~/.claude/imports/2/b.md",
        "imports/2/b.md": "B @~/.claude/imports/1/a.md",
    }
    assert told(load="instructions") == "Left out of your Claude files: @gone.md does not exist."


def test_too_many_bytes_are_refused_unread_with_the_part_to_skip(folder, copied, told):
    write(folder, {**SKILL, "skills/video/clip.mp4": ""})
    os.truncate(folder / "skills/video/clip.mp4", 1000 * MAX_BYTES)
    with pytest.raises(UsageError, match=r'limit of 20 MB.*skip = \["skills/video"]'):
        told(load="all")
    assert set(copied(load="all", skip="skills/video").files) == set(SKILL)


def test_too_many_files_are_refused(folder, told):
    own.install_plugin(folder, "big", {f"node_modules/{number}": "" for number in range(MAX_FILES)})
    with pytest.raises(UsageError, match=r'limit of 5,000 files.*skip = \["plugins/big"]'):
        told(load="plugins")


def test_plugins_are_those_enabled_and_installed_for_this_project(home, folder, copied, told):
    files = {"hooks/hooks.json": "{}"}
    for name, enabled in {"on": True, "off": False, "vetoed": True}.items():
        own.install_plugin(folder, name, files, enabled)
    for name, project in {"team": "repo", "foreign": "other"}.items():
        own.install_plugin(folder, name, files, None, scope="project", projectPath=str(home / project))
    switches = {"team@shop": True, "foreign@shop": True, "vetoed@shop": False}
    write(home, {"repo/.claude/settings.json": {"enabledPlugins": switches}})
    assert copied(load="plugins").plugins == ("own-plugins/on", "own-plugins/team")
    assert "the plugin foreign@shop is not installed" in told(load="plugins")
    assert "plugins (on, team) run only with --repo-hooks" in told(load="plugins")


def test_servers_are_taken_by_name_and_the_projects_own_wins(home, folder, copied, told):
    local = {"command": "db", "args": [f"--file={home}/repo/a.db", f"{home}/repo2"], "env": {"A": "1"}}
    own.amend(folder / ".claude.json", "mcpServers", {"db": {"command": "old"}, "empty": {}})
    own.amend(folder / ".claude.json", "projects", {str(home / "repo"): {"mcpServers": {"db": local}}})
    moved = {**local, "args": ["--file=/workspace/a.db", f"{home}/repo2"]}
    assert copied(mcp_servers="db").mcp_servers == {"db": moved}
    assert told(mcp_servers="db") == "The agent can read the variables and headers of your MCP servers (db)."
    for name, cause in {"dbs": "Did you mean db", "empty": "neither a command nor a URL"}.items():
        with pytest.raises(UsageError, match=cause):
            told(mcp_servers=name)


def test_without_the_variable_the_folder_and_its_state_file_are_in_home(home, copied, monkeypatch):
    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    with pytest.raises(UsageError, match="there is no folder"):
        copied(load="all")
    write(home, {".claude/CLAUDE.md": "Rule.", ".claude.json": {"mcpServers": {"db": {"command": "db"}}}})
    found = copied(load="all", mcp_servers="db")
    assert (found.files, list(found.mcp_servers)) == ({"CLAUDE.md": "Rule."}, ["db"])


@pytest.mark.parametrize("name", [".claude.json", "settings.json"])
def test_a_broken_file_stops_only_a_run_that_needs_it_and_is_not_quoted(folder, told, name):
    write(folder, {name: f'{{"key": "{SECRET}",\n}}'})
    assert told() == ""
    with pytest.raises(UsageError, match=rf"{name}:\d: this is not valid JSON") as raised:
        told(load="all", mcp_servers="db")
    assert SECRET not in str(raised.value)
