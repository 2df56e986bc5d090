# Writes the `node` and `corepack` of $BIN, for the Node whose path is the argument.
set -eu
node=$1
version=$("$node" -p process.versions.node)
prefix=$(dirname "$(dirname "$(realpath "$node")")")
own=/opt/toolchains/node-$version
mkdir -p "$own/gyp" "$own/corepack"
rm -f "$BIN/node" "$BIN/corepack"

launcher() {
    echo '#!/bin/sh'
    # node-gyp downloads Node's headers unless it finds them in its cache, under Node's exact version. A
    # `nodedir` setting would make npm warn, and be wrong for a Node that the project installs.
    if [ -f "$prefix/include/node/node.h" ]; then
        ln -sfT "$prefix/include" "$own/gyp/include"
        echo 99 >"$own/gyp/installVersion" # the layout's number: one below node-gyp's own is replaced
        cat <<SCRIPT
headers=\${XDG_CACHE_HOME:-\$HOME/.cache}/node-gyp/$version
[ -e "\$headers" ] || { /bin/mkdir -p "\${headers%/*}" && /bin/ln -sT $own/gyp "\$headers"; } 2>/dev/null
SCRIPT
    fi
    # Some versions warn about the sandbox's proxy at every start, which fails tests that read standard error.
    if NODE_USE_ENV_PROXY=1 HTTP_PROXY=http://localhost "$node" -e 0 2>&1 | grep -q UNDICI-EHPA; then
        echo 'case $NODE_OPTIONS in *UNDICI-EHPA*) ;; *) export NODE_OPTIONS="--disable-warning=UNDICI-EHPA $NODE_OPTIONS" ;; esac'
    fi
    cat <<SCRIPT
case \${RALPH_NPM_REGISTRY:+\${1##*/}} in
yarn* | corepack*) export NODE_OPTIONS="--require=/opt/toolchains/yarn-registry.cjs \$NODE_OPTIONS" ;;
esac
exec '$node' "\$@"
SCRIPT
}
launcher >"$BIN/node"
chmod 755 "$BIN/node"

# Debian's corepack cannot get Yarn 4 from an npm registry, that of many Node releases has outdated signing
# keys, and Node 25 has none. The newest leaves proxies to Node, which only later ones can do.
if "$node" --use-env-proxy -e 0 2>/dev/null; then
    corepack=0.36.0
elif [ "${version%%.*}" -ge 18 ]; then
    corepack=0.34.7
else
    exit 0
fi
cd "$BUILD"
tar -xzf "$(npm pack --loglevel=error "corepack@$corepack")" -C "$own/corepack" --strip-components=1 --no-same-owner
chmod 755 "$own"/corepack/dist/*.js
cat >"$BIN/corepack" <<SCRIPT
#!/bin/sh
# Left alone, it would put its links beside itself, where it cannot write.
case "\$*" in
*--install-directory*) ;;
enable* | disable*) set -- "\$@" --install-directory "\${npm_config_prefix:-/cache/node}/bin" ;;
esac
exec node $own/corepack/dist/corepack.js "\$@"
SCRIPT
chmod 755 "$BIN/corepack"
