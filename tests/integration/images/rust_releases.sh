# Writes two releases in the layout of rustup's download server. Each program prints its name and version.
set -eu
target=$(uname -m)-unknown-linux-gnu dist=/opt/releases/dist
mkdir -p $dist

for version in 1.80.0 1.81.0; do
    manifest=$dist/channel-rust-$version.toml
    cat >$manifest <<TOML
manifest-version = "2"
date = "2024-01-01"
profiles = { minimal = ["rustc"], default = ["rustc"] }
[pkg.rust]
version = "$version"
[pkg.rust.target.$target]
available = true
components = [{ pkg = "rustc", target = "$target" }]
extensions = [{ pkg = "rustfmt", target = "$target" }]
TOML
    for name in rustc rustfmt; do
        top=$name-$version
        mkdir -p $top/$name/bin
        echo 3 >$top/rust-installer-version
        echo $name >$top/components
        echo file:bin/$name >$top/$name/manifest.in
        printf '#!/bin/sh\necho %s\n' "$name $version" >$top/$name/bin/$name
        chmod 755 $top/$name/bin/$name
        tar -czf $dist/$top.tar.gz $top
        cat >>$manifest <<TOML
[pkg.$name]
version = "$version"
[pkg.$name.target.$target]
available = true
url = "file://$dist/$top.tar.gz"
hash = "$(sha256sum $dist/$top.tar.gz | cut -c1-64)"
TOML
    done
    sha256sum $manifest >$manifest.sha256
done
