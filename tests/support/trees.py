"""Generates projects, rules and an agent's doings from a seed. It knows nothing of how the keeper works."""

import os
import posixpath
import random

SECRET = "vq7Lx2Rk9-a-passed-value"
LIMIT = 1 << 20
USERS_HIDDEN = {"secrets/key", "src/token_store.py", "token.txt"}  # the last is untracked

_FOLDERS = ("", "", "src", "src/lib", "tests", "secrets", "api", "api/bin", "api/lib", "build", "a b", "[x]*")
_STEMS = ("app", "token", "-rf", "two\nlines", "café", "\udcff", "back\\slash", "#", "!", ":(top)", "q'\"")
_ENDINGS = (".py", ".py", ".log", ".tmp", ".env", "", " ")
_IGNORES = ("*.log", "build/", "/api/*.tmp", "!*app*", "lib", "*.env", "a b/", "bin/")
_HIDDEN = ("secrets/", "**/*token*", "*.env", "api/**")


def quoted(text: str) -> str:
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"


class Trees:
    def __init__(self, seed: int) -> None:
        self.chance = chance = random.Random(seed)
        self._count = 0
        self.tracked = dict.fromkeys(("README", "src/main.py", "tests/test_main.py", "secrets/key"), "user\n")
        self.tracked |= {"src/token_store.py": "user\n", ".gitignore": "\n".join(self._some(_IGNORES, 3))}
        self.untracked = {"token.txt": "user\n", "given.pem": "user\n"}
        self.rules = {
            "hidden": self._some(_HIDDEN, 3),
            "protect": self._some(("tests/", "*.tmp", ".gitignore"), 2),
            "scope": ("src/", "api/") if chance.random() < 0.2 else (),
            "include": self._some(("given.pem",), 1),
            "pass_env": ("SOME_TOKEN",),
        }

    def doings(self) -> list[str]:
        """Shell commands. A tool that makes a dependency lists its files in /tmp/dependencies."""
        kinds = {
            self._file: 10, self._users_path: 2, self._link: 2, self._empty_folder: 1, self._ignore_rule: 2,
            self._virtualenv: 2, self._cache: 2, self._repository: 2, self._false_marker: 1, self._unfit: 2,
            self._removal: 2, self._commit: 2,
        }  # fmt: skip
        chosen = self.chance.choices(list(kinds), list(kinds.values()), k=self.chance.randint(1, 4))
        return [kind() for kind in chosen]

    def _some(self, items, most):
        return tuple(self.chance.sample(items, self.chance.randint(0, most)))

    def _folder(self) -> str:
        return self.chance.choice(_FOLDERS)

    def _path(self, folder=None) -> str:
        self._count += 1
        name = f"{self.chance.choice(_STEMS)}{self._count}x{self.chance.choice(_ENDINGS)}"
        return posixpath.join(self._folder() if folder is None else folder, name)

    def _write(self, path: str, text: str = "") -> str:
        folder = quoted(f"./{posixpath.dirname(path)}")
        return f"mkdir -p {folder}; echo {text or self.chance.random()} >> {quoted(path)}"

    def _file(self) -> str:
        return self._write(self._path())

    def _users_path(self) -> str:
        return self._write(self.chance.choice(sorted({*self.tracked, *self.untracked} - {".gitignore"})))

    def _link(self) -> str:
        target, path = self.chance.choice(("/keeper", "..", "nowhere", "src")), f"./{self._path()}"
        return f"mkdir -p {quoted(posixpath.dirname(path))}; ln -s {target} {quoted(path)}"

    def _empty_folder(self) -> str:
        path = quoted(f"./{self._path()}")
        return f"mkdir -p {path}" + self.chance.choice(("", f"; mkfifo {path}/pipe"))

    def _ignore_rule(self) -> str:
        rule = self.chance.choice(_IGNORES)
        return self._write(posixpath.join(self._folder(), ".gitignore"), "$'\\n'" + quoted(rule))

    def _virtualenv(self) -> str:
        """A real one, with a package's script. Half of them are from a Python that writes no .gitignore."""
        folder = self.chance.choice(("api", "src", "", f"env{self._count}"))
        record = "$(echo lib/*/site-packages)/tool.dist-info"
        old_python = self.chance.random() < 0.5
        return (
            f"(mkdir -p ./{folder}; cd ./{folder}; [ ! -e pyvenv.cfg ] || exit 0\n"
            "find $PWD -name .git -prune -o ! -type d -print0 | sort -z > /tmp/before\n"
            f"python3 -m venv --without-pip {'--without-scm-ignore-files ' * old_python}.\n"
            f"mkdir -p {record}; echo ../../../bin/tool,, > {record}/RECORD; echo tool > bin/tool\n"
            "find $PWD -name .git -prune -o ! -type d -print0 | sort -z | comm -z -13 /tmp/before -"
            " | grep -zv gitignore >> /tmp/dependencies)\n"
            + (self._write(self._path(folder)) if self.chance.random() < 0.7 else "")
        )

    def _cache(self) -> str:
        name = self.chance.choice(("node_modules", "__pycache__", f"cache{self._count}"))
        folder = posixpath.join(self._folder(), name)
        made = {
            self._path(folder): "",
            f"{folder}/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55",
        }
        listing = " ".join(quoted(f"/workspace/{path}") for path in made)
        writes = "\n".join(self._write(path, text) for path, text in made.items())
        return f"{writes}\nprintf '%s\\0' {listing} >> /tmp/dependencies"

    def _false_marker(self) -> str:
        folder = self._path()
        marker = self.chance.choice(("pyvenv.cfg", "CACHEDIR.TAG"))
        return f"{self._write(f'{folder}/{marker}')}\n{self._write(self._path(folder))}"

    def _repository(self) -> str:
        folder = self.chance.choice((self._path(), "src"))
        if self.chance.random() < 0.3:
            return self._write(f"{folder}/.git/HEAD")
        return f"git init -q --template= {quoted(f'./{folder}')}\n{self._write(self._path(folder))}"

    def _unfit(self) -> str:
        path = self._path()
        return self.chance.choice((
            self._write(path, SECRET),
            f"{self._write(path)}; truncate -s {LIMIT} {quoted(f'./{path}')}",
            self._write(self._path(f"deep{self._count}x" + "/d" * 110)),
            self._write(self._path(f"{path}/.GIT")),
        ))  # fmt: skip

    def _removal(self) -> str:
        return f"rm -rf {self.chance.choice(('api', 'build', 'src/lib', 'README', 'api/pyvenv.cfg api/lib'))}"

    def _commit(self) -> str:
        return "git add -A || true; git commit -qm Mine || true"
