"""How projects in Go, Rust, Java, Ruby and PHP install and check themselves."""

import re

from ralph_sandbox.core.nested import table
from ralph_sandbox.starter.ci import Ci
from ralph_sandbox.starter.folder import Folder
from ralph_sandbox.starter.part import Part


def go(_folder: Folder, _ci: Ci) -> Part:
    return Part("Go", "go", ["go mod download"], ["go vet ./...", "go test ./..."], ["go"])


def rust(folder: Folder, _ci: Ci) -> Part:
    test = "cargo test --workspace" if "workspace" in folder.toml("Cargo.toml") else "cargo test"
    part = Part("Rust", "rust", ["cargo fetch"], [test], ["cargo"])
    if 'source = "git+https://github.com/' in folder.raw_text("Cargo.lock"):
        part.policies.append("github")
    return part


def java(folder: Folder, _ci: Ci) -> Part:
    if folder.has("pom.xml"):
        maven = "./mvnw" if folder.has("mvnw") else "mvn"
        return Part("Java (Maven)", "java", verify=[f"{maven} -B test"], policies=["maven"])
    if folder.has("gradlew"):
        test = "./gradlew --no-daemon test"
        return Part("Java (Gradle)", "java", verify=[test], policies=["maven", "github"])
    wrapper = folder.from_root("gradlew")
    note = f"{wrapper} is missing, and the image has no Gradle. Add it with `gradle wrapper`."
    return Part("Java (Gradle)", "java", policies=["maven"], notes=[note])


def ruby(folder: Folder, _ci: Ci) -> Part:
    part = Part("Ruby", "ruby", ["bundle install"], policies=["rubygems"])
    if folder.has(".rspec") or any(path.endswith("_spec.rb") for path in folder.files):
        part.verify.append("bundle exec rspec")
    elif any(path.startswith("test/") and path.endswith(".rb") for path in folder.files):
        part.verify.append(f"bundle exec {'rails' if folder.has('bin/rails') else 'rake'} test")
    if "remote: https://github.com/" in folder.raw_text("Gemfile.lock"):
        part.policies.append("github")
    return part


def php(folder: Folder, _ci: Ci) -> Part:
    manifest = folder.json("composer.json")
    part = Part("PHP", "php", ["composer install --no-interaction"], policies=["composer"])
    if "test" in table(manifest, "scripts"):
        # Composer would stop a script after five minutes.
        part.verify.append("composer run-script --timeout=0 test")
    elif "pestphp/pest" in table(manifest, "require-dev"):
        part.verify.append("vendor/bin/pest")
    elif "phpunit/phpunit" in table(manifest, "require-dev") or folder.has("phpunit.xml", "phpunit.xml.dist"):
        part.verify.append("vendor/bin/phpunit")
    return part


def make(folder: Folder) -> Part | None:
    target = re.search(r"(?m)^(test|check)\s*:(?!=)", folder.text("Makefile"))
    return Part("Make", verify=[f"make {target[1]}"]) if target else None
