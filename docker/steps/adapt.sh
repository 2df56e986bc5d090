# Adapts the image's own Node, npm and rustup to a read-only root and a proxy.
set -eu
export BIN=/opt/toolchains/bin
mkdir -p "$BIN"

# Through a proxy, Debian's npm 9 makes a new tunnel and a TLS handshake for every request. This has it keep
# its connections, as it does without a proxy and as npm 10 does with one. Any other npm is left alone.
agent=/usr/share/nodejs/npm/node_modules/make-fetch-happen/lib/agent.js
if grep -qs '^const {HttpsProxyAgent}' "$agent"; then
    sed -i -E 's/(new HttpsProxyAgent\(popts)\)/\1, { keepAlive: true, maxSockets: popts.maxSockets })/' "$agent"
fi

install -m 644 "$BUILD/yarn-registry.cjs" /opt/toolchains
sh "$BUILD/node-launchers.sh" "$(command -v node)"

# rustup writes to its home to follow rust-toolchain.toml, or to add a component. So its programs get a home on
# the cache volume, made of links to the files of the image's.
if rustup=$(command -v rustup); then
    cat >/opt/toolchains/rustup-launcher <<SCRIPT
#!/bin/sh
image_home='${RUSTUP_HOME:-/nonexistent}'
[ "\${RUSTUP_HOME:-\$image_home}" != "\$image_home" ] || export RUSTUP_HOME=/cache/rustup
if [ ! -e "\$RUSTUP_HOME" ] && [ -d "\$image_home" ] && new=\$(mktemp -d "\$RUSTUP_HOME.XXXXXX"); then
    cp -RPs --no-preserve=mode "\$image_home/." "\$new"
    # Real copies of what rustup writes in place, and of the compiler, which looks for targets beside itself.
    (cd "\$image_home" && find . -type f '(' -path './update-hashes/*' -o -name settings.toml -o \\
        -path './toolchains/*/lib/rustlib/*' ! -path '*/rustlib/*/*' -o \\
        -path '*/bin/rustc' -o -name 'librustc_driver*' ')' -exec cp --parents --remove-destination -t "\$new" {} +)
    mv -T "\$new" "\$RUSTUP_HOME" 2>/dev/null || rm -rf "\$new"
fi
exec "${rustup%/*}/\${0##*/}" "\$@"
SCRIPT
    chmod 755 /opt/toolchains/rustup-launcher
    for name in rustup cargo cargo-clippy cargo-fmt cargo-miri clippy-driver rust-analyzer rustc rustdoc rustfmt; do
        [ ! -x "${rustup%/*}/$name" ] || ln -sf /opt/toolchains/rustup-launcher "$BIN/$name"
    done
fi
