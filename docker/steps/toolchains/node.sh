# node-gyp downloads Node's headers unless it finds them in its cache, under Node's exact version. So `node`
# links them there. A `nodedir` setting would make npm warn, and be wrong for a Node that the project installs.
version=$("$PREFIX/bin/node" -p process.versions.node)
mkdir "$PREFIX/gyp"
ln -s "$PREFIX/include" "$PREFIX/gyp/include"
echo 99 >"$PREFIX/gyp/installVersion" # the layout's number: an older one than node-gyp's own is replaced
rm "$BIN/node"
cat >"$BIN/node" <<SCRIPT
#!/bin/sh
headers=\${XDG_CACHE_HOME:-\$HOME/.cache}/node-gyp/$version
[ -e "\$headers" ] || { /bin/mkdir -p "\${headers%/*}" && /bin/ln -sT "$PREFIX/gyp" "\$headers"; } 2>/dev/null
exec "$PREFIX/bin/node" "\$@"
SCRIPT
chmod 755 "$BIN/node"
