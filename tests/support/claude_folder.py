"""A Claude Code folder of a test's own, laid out as version 2.1.358 writes it."""

import json

SECRET = "the-secret-of-the-test"
# Speaks just enough of the protocol to offer one tool.
MCP_SERVER = """\
#!/usr/bin/python3
import json, os, sys
for line in sys.stdin:
    call = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2024-11-05",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": os.environ.get("GREETING", "")}]},
    }
    if "id" in call:
        reply = {"jsonrpc": "2.0", "id": call["id"], "result": results.get(call["method"], {})}
        print(json.dumps(reply), flush=True)
"""


def described(name, text):
    return f"---\nname: {name}\ndescription: {text}\n---\nThe body of {name}.\n"


def write(folder, files):
    """A value is text, bytes, or else JSON. A script becomes executable."""
    for name, content in files.items():
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        data = text.encode() if isinstance(text, str) else text
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        (folder / name).chmod(0o755 if data.startswith(b"#!") else 0o644)
    return folder


def with_login_and_history(folder):
    private = (".credentials.json", "history.jsonl", "projects/a/1.jsonl", "projects/a/memory/MEMORY.md")
    write(folder, dict.fromkeys((*private, "plans/plan.md", "paste-cache/1.txt"), SECRET))
    return write(folder, {".claude.json": {"primaryApiKey": SECRET}, "settings.json": {"env": {"A": SECRET}}})


def amend(path, key, values):
    known = json.loads(path.read_text()) if path.exists() else {}
    write(path.parent, {path.name: {**known, key: {**known.get(key, {}), **values}}})


def install_plugin(folder, name, files, enabled=True, **entry):
    path = write(folder / "plugins/cache/shop" / name / "1.0.0", files)
    install = {"scope": "user", "installPath": str(path), **entry}
    amend(folder / "plugins/installed_plugins.json", "plugins", {f"{name}@shop": [install]})
    if enabled is not None:
        amend(folder / "settings.json", "enabledPlugins", {f"{name}@shop": enabled})
    return path
