"""Variables and dotfiles that let ordinary tools work with no network, no root and a fresh HOME.

The image adds the variables that point tools at its CA bundle.

The cache folder lasts for the run. A clean checkout gets another, with only the cached downloads.
"""

from ralph_sandbox.sandbox.job import CACHE_DIR, HOME, PROXY_PORT, PROXY_URL

# A project's own test servers and services are reached directly.
NO_PROXY = "localhost,127.0.0.1,::1,0.0.0.0,.localhost,sandbox"
JVM_NO_PROXY = "localhost|127.*|[::1]|0.0.0.0|*.localhost|sandbox"

# These come before the image's own path: first where `pip install`, `npm install -g` and the like put
# programs, then the toolchains of `[image] tools`.
_PROGRAMS = ("python/bin", "node/bin", "node/pnpm/bin", "node/pnpm", "cargo/bin", "go/bin", "gems/bin")
INSTALL_PATH = (
    *(f"{CACHE_DIR}/{folder}" for folder in (*_PROGRAMS, "composer/vendor/bin")),
    "/opt/toolchains/bin",
)
# The paths in the cache folder that hold installed things, as tar patterns. All else there is downloads.
INSTALLED = (
    "python", "node", "gems", "composer", "rustup", "go/bin", "cargo/bin", "cargo/.crates*",
    "gradle/daemon", "xdg/node-gyp", "xdg/pre-commit",
)  # fmt: skip

# A policy cannot replace these: any other proxy is out of reach.
PROXY_VARIABLES = {
    "HTTP_PROXY": PROXY_URL,
    "HTTPS_PROXY": PROXY_URL,
    "NO_PROXY": NO_PROXY,
    "http_proxy": PROXY_URL,
    "https_proxy": PROXY_URL,
    "no_proxy": NO_PROXY,
    "NODE_USE_ENV_PROXY": "1",
    "YARN_HTTP_PROXY": PROXY_URL,
    "YARN_HTTPS_PROXY": PROXY_URL,
}

_JVM_OPTIONS = (
    *(f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}" for scheme in ("http", "https")),
    f"-Dhttp.nonProxyHosts={JVM_NO_PROXY}",
    f"-Duser.home={HOME}",
)

_DEFAULTS = {
    "HOME": HOME,
    "USER": "agent",
    "LOGNAME": "agent",
    "SHELL": "/bin/bash",
    "GIT_TERMINAL_PROMPT": "0",
    "JAVA_TOOL_OPTIONS": " ".join(_JVM_OPTIONS),
    "APT_CONFIG": f"{HOME}/.config/apt/apt.conf",
    # pip turns to the user's folder when the system's is read-only. PIP_USER would break virtualenvs.
    "PYTHONUSERBASE": f"{CACHE_DIR}/python",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
    # By default these install into HOME, which lasts for one command only.
    "PIPX_HOME": f"{CACHE_DIR}/python/pipx",
    "PIPX_BIN_DIR": f"{CACHE_DIR}/python/bin",
    "UV_TOOL_DIR": f"{CACHE_DIR}/python/uv-tools",
    "UV_TOOL_BIN_DIR": f"{CACHE_DIR}/python/bin",
    "UV_PYTHON_INSTALL_DIR": f"{CACHE_DIR}/python/uv-pythons",
    "UV_PYTHON_BIN_DIR": f"{CACHE_DIR}/python/bin",
    "WORKON_HOME": f"{CACHE_DIR}/python/pipenv",
    "HATCH_DATA_DIR": f"{CACHE_DIR}/python/hatch",
    "POETRY_VIRTUALENVS_PATH": f"{CACHE_DIR}/python/poetry",
    "pnpm_config_store_dir": f"{CACHE_DIR}/pnpm",  # pnpm 11 and later do not read the dotfile below
    "PNPM_HOME": f"{CACHE_DIR}/node/pnpm",
    "COMPOSER_HOME": f"{CACHE_DIR}/composer",
    "COMPOSER_CACHE_DIR": f"{CACHE_DIR}/xdg/composer",
    "MAVEN_USER_HOME": f"{CACHE_DIR}/maven-wrapper",
    # The cache is another volume than the workspace, so uv would warn that it cannot make hard links.
    "UV_LINK_MODE": "copy",
    "XDG_CACHE_HOME": f"{CACHE_DIR}/xdg",
    "npm_config_cache": f"{CACHE_DIR}/npm",
    "npm_config_prefix": f"{CACHE_DIR}/node",
    "npm_config_update_notifier": "false",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "YARN_GLOBAL_FOLDER": f"{CACHE_DIR}/yarn",
    "CARGO_HOME": f"{CACHE_DIR}/cargo",
    "GOPATH": f"{CACHE_DIR}/go",
    "GEM_HOME": f"{CACHE_DIR}/gems",
    "BUNDLE_GLOBAL_GEM_CACHE": "true",
    "BUNDLE_USER_CACHE": f"{CACHE_DIR}/xdg/bundler",
    # The `maven` images put a folder here, and an older `mvnw` passes it to Maven as an argument.
    "MAVEN_CONFIG": "",
    "GRADLE_USER_HOME": f"{CACHE_DIR}/gradle",
}

_GITCONFIG = """\
[user]
name = Ralph
email = ralph@sandbox.invalid
[safe]
directory = *
[init]
defaultBranch = main
"""

_MAVEN_PROXY = (
    "<proxy><id>{0}</id><protocol>{0}</protocol><host>127.0.0.1</host>"
    f"<port>{PROXY_PORT}</port><nonProxyHosts>{JVM_NO_PROXY}</nonProxyHosts></proxy>"
)
_MAVEN_SETTINGS = f"""\
<settings>
  <localRepository>{CACHE_DIR}/maven</localRepository>
  <proxies>
    {_MAVEN_PROXY.format("https")}
    {_MAVEN_PROXY.format("http")}
  </proxies>
</settings>
"""

# Installing needs root, but `apt-get update` and `apt-get download` work with these.
_APT_CONF = f"""\
Acquire::http::Proxy "{PROXY_URL}";
Acquire::https::Proxy "{PROXY_URL}";
Dir::State::Lists "{CACHE_DIR}/apt/lists";
Dir::Cache "{CACHE_DIR}/apt";
APT::Sandbox::User "root";
"""

DOTFILES = {
    ".gitconfig": _GITCONFIG,
    ".m2/settings.xml": _MAVEN_SETTINGS,
    ".config/apt/apt.conf": _APT_CONF,
    # Yarn 2 and later do not read NO_PROXY.
    ".yarnrc.yml": 'networkSettings: {localhost: {httpProxy: ""}, 127.0.0.1: {httpProxy: ""}}\n',
    # By default pnpm puts its store in the workspace.
    ".config/pnpm/rc": f"store-dir={CACHE_DIR}/pnpm\n",
}
# apt, npx and corepack do not make these for themselves.
FOLDERS = tuple(
    f"{CACHE_DIR}/{folder}"
    for folder in ("apt/lists/partial", "apt/archives/partial", "node/lib", "node/bin")
)


def default_variables(user: str) -> dict[str, str]:
    # Claude Code refuses to skip permissions as root, unless IS_SANDBOX is set.
    return {**_DEFAULTS, "IS_SANDBOX": "1"} if user.partition(":")[0] == "0" else dict(_DEFAULTS)
