install_packages "$@"

sh "$BUILD/node-launchers.sh" "$PREFIX/bin/node"
# Yarn 1 runs the one on the path, and Debian's builds for Debian's Node.
gyp=$PREFIX/lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js
chmod 755 "$gyp"
ln -sf "$gyp" "$BIN/node-gyp"
