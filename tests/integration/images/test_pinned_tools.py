"""`[image] tools`. The real toolchains' recipes never vary, so the engine keeps their layers between runs."""

import hashlib
import io
import json
import platform
import tarfile
from base64 import b64encode
from contextlib import suppress

import pytest
from docker.errors import NotFound

from ralph_sandbox.config.credentials import Credential
from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.gateway.protocol import Decision
from ralph_sandbox.images import layers
from ralph_sandbox.images.builder import Builder
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.images.recipe import Recipe
from ralph_sandbox.run import container_specs
from ralph_sandbox.sandbox.gateway import Gateway
from tests.support.mirror import serve_mirror
from tests.support.sandboxes import run_job, sandbox_spec, shell

NATIVE_SOURCES = {
    "addon/binding.gyp": '{"targets": [{"target_name": "addon", "sources": ["addon.cc"]}]}',
    "addon/addon.cc": "#include <node.h>\nvoid Init(v8::Local<v8::Object>) {}\nNODE_MODULE(addon, Init)\n",
    "answer/setup.py": (
        "from setuptools import *\nsetup(name='answer', ext_modules=[Extension('answer', ['a.c'])])"
    ),
    "answer/a.c": """
        #include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "answer", "compiled"};
        PyMODINIT_FUNC PyInit_answer(void) { return PyModule_Create(&module); }
    """,
}
# A node-gyp from the registry, as pnpm and Yarn have, knows nothing of the image.
BUILD_NATIVE = """
    set -e
    cd ~/addon && npx --yes node-gyp@11.2.0 rebuild &>log || cat log
    node -p 'require("./build/Release/addon"), "node " + process.versions.node.split(".")[0]'
    cd && pip install -q ./answer
    python -c 'import answer, sys; print(answer.__doc__, "for %d.%d" % sys.version_info[:2])'
"""
OTHERS = {
    "go": (
        "1.25",
        r"""go mod init a 2>/dev/null; printf 'package main\n// int f() { return 42; }\nimport "C"\n' >a.go
        printf 'import "fmt"\nfunc main() { fmt.Println(C.f()) }' >>a.go; go install . && a""",
    ),
    "java": (
        "21",
        """echo 'class A { public static void main(String[] a) { System.out.println(42); } }' >A.java
        mvn -v | grep -q 'Java version: 21' && javac A.java && java A""",
    ),
    "php": (
        "8.5",
        """echo '{"require": {"php": "~8.5.0", "ext-mbstring": "*"}}' >composer.json
        composer install -q && php -r 'require "vendor/autoload.php"; echo 42, "\\n";'""",
    ),
    "ruby": (
        "3.4",
        r"""echo 'require "mkmf"; create_makefile("a")' >extconf.rb
        printf '#include <ruby.h>\nvoid Init_a(void) { rb_define_global_const("A", INT2NUM(42)); }' >a.c
        echo 'Gem::Specification.new("a", "1") { |s| s.summary = s.author = "a"; s.files = ["a.c"]
            s.extensions = ["extconf.rb"] }' >a.gemspec
        gem build a.gemspec >&2 && gem install --local --no-document a-1.gem >&2
        echo 'gem "a"' >Gemfile && bundle install --local >&2 && bundle exec ruby -ra -e 'p A'""",
    ),
    "rust": (
        "1.85",
        """cargo init -q --name a && echo 'fn main() { println!("42"); }' >src/main.rs
        printf '[toolchain]\\nchannel = "1.85"' >rust-toolchain.toml; cargo clippy -q && cargo run -q""",
    ),
}


@pytest.fixture
def online(engine, images, run_id, tmp_path):
    """Runs a script in an image under the npm and pip presets. Nothing that it asks for may be denied."""

    def run(image, script):
        config = load_config(tmp_path, {"policy": ("npm", "pip")})
        credential = Credential("api_key", "dummy-key", "NONE")
        configure = container_specs.gateway_config(
            config, [ModelService("http://model.invalid", credential)], config.limits()
        )
        reports = []
        gateway = Gateway(
            engine, run_id, images.gateway, configure, reports.append, container_specs.hosts(config)
        )
        gateway.start()
        try:
            gateway.open(None)
            job = shell(script, files=NATIVE_SOURCES)
            result = run_job(engine, container_specs.sandbox_spec(config, run_id, image), job)
            gateway.close()
        finally:
            gateway.stop()
        assert {report.verdict for report in reports if isinstance(report, Decision)} == {"allowed"}
        return result

    return run


@pytest.mark.thorough
def test_the_default_image_builds_native_packages(images, online):
    result = online(images.sandbox, BUILD_NATIVE)
    assert [line.split()[0] for line in result.stdout] == ["node", "compiled"], result


def test_a_pinned_node_and_an_old_python_build_native_packages_and_reach_allowed_hosts(engine, base, online):
    built = ensure_images(engine, Recipe(base, tools=(("node", "22.21"), ("python", "3.8"))), print)
    script = f"""{BUILD_NATIVE}
        url=$RALPH_NPM_REGISTRY/ms
        node -e "fetch('$url').then(reply => console.log(reply.status))" 2>&1
        node -e "require('${{url%%:*}}').get('$url', reply => console.log(reply.resume().statusCode))" 2>&1
        pip install -q uv && echo 3.8 >.python-version && uv run -q python -V | cut -d. -f1,2
        echo 3.9 >.python-version; uv run python -V 2>&1 | grep -o 'No interpreter found for Python 3.9'
        claude --version | grep -o 'Claude Code'
    """
    result = online(built.sandbox, script)
    natives, web = ["node 22", "compiled for 3.8"], ["200", "200"]
    uv = ["Python 3.8", "No interpreter found for Python 3.9"]
    assert result.stdout == [*natives, *web, *uv, "Claude Code"], result.stderr


@pytest.mark.thorough
def test_the_other_toolchains_compile_and_bring_their_package_managers(engine, run_id, base):
    recipe = Recipe(base, tools=tuple((name, version) for name, (version, _) in OTHERS.items()))
    plan = sandbox_spec(run_id, ensure_images(engine, recipe, print).sandbox)
    for name, (_, script) in OTHERS.items():
        result = run_job(engine, plan, f"set -e; mkdir /tmp/{name}; cd /tmp/{name}\n{script}")
        assert result.stdout == ["42"], (name, result.stderr)


@pytest.fixture
def company(tmp_path, monkeypatch):
    """A mirror that ~/.condarc names, with a login. Its `ruby` packages only print their version."""
    subdir = {"x86_64": "linux-64"}.get(platform.machine(), "linux-aarch64")
    with serve_mirror() as mirror:
        records = {}
        for version in ("0.1.2", "0.1.3", "0.2.0", "0.3.0rc1", "0.10.0"):
            record = {"name": "ruby", "version": version, "build": "0", "build_number": 0, "subdir": subdir}
            data = conda_package(record, "bin/ruby", f"#!/bin/sh\necho {version}\n")
            name = f"ruby-{version}-0.tar.bz2"
            records[name] = {**record, "depends": [], "sha256": hashlib.sha256(data).hexdigest()}
            mirror.pages[f"/all/conda-forge/{subdir}/{name}"] = data
        for folder, packages in ((subdir, records), ("noarch", {})):
            mirror.pages[f"/all/conda-forge/{folder}/repodata.json"] = json.dumps(
                {"packages": packages}
            ).encode()
        (tmp_path / "condarc").write_text(f"channel_alias: http://me:canary@127.0.0.1:{mirror.port}/all\n")
        monkeypatch.setenv("MAMBARC", str(tmp_path / "condarc"))
        yield mirror


def conda_package(record, path, text):
    paths = {"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink"}]}
    contents = {"info/index.json": json.dumps(record), "info/paths.json": json.dumps(paths), path: text}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:bz2") as tar:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content.encode()))
    return archive.getvalue()


@pytest.fixture
def pin(store, images, api):
    """Builds only the toolchain's own layer, and removes it afterwards."""
    tags = []

    def build(version, progress=print):
        layer = layers.toolchain_layer(images.sandbox, "ruby", version)
        tags.append(layer.tag)
        return Builder(store, progress).ensure(layer)

    yield build
    for tag in tags:
        with suppress(NotFound):
            api.remove_image(tag)


def test_a_company_mirror_serves_the_first_choice_that_it_has_and_its_login_stays_out(
    company, pin, api, shell
):
    said = []
    image = pin("0.1.9|>=0.1,<0.4|0.10", said.append)
    assert "  Installed ruby 0.2.0, as there is no 0.1.9." in said
    assert {login for _, login in company.requests} == {f"Basic {b64encode(b'me:canary').decode()}"}
    search = "grep -rls canary /opt/toolchains/ruby /root /run /tmp /etc || true"
    assert shell(image, f"/opt/toolchains/bin/ruby; {search}", user="0:0") == "0.2.0"
    assert "canary" not in str((api.inspect_image(image), api.history(image)))


def test_a_version_that_does_not_exist_is_refused_with_those_that_do(company, pin):
    with pytest.raises(
        InfrastructureError, match=r"no ruby 0\.3 .* nearest are 0\.1, 0\.2, 0\.10\. Change image"
    ):
        pin("0.3")


def test_a_mirror_that_fails_is_named_and_never_swapped_for_the_public_one(company, pin):
    company.pages.clear()
    with pytest.raises(
        InfrastructureError, match=r"Could not read conda-forge at the mirror named in \S+condarc"
    ) as caught:
        pin("3.4.8")
    assert "canary" not in str(caught.value)
