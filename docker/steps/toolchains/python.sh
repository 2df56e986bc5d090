install_packages "$@"

# conda keeps this name for its own old releases, which took 3.10 for 3.1.
rm -f "$BIN/python3.1"

# The root is read-only at run time, so Python could not keep its bytecode then. Some test files do not compile.
"$PREFIX/bin/python" -m compileall -qq "$(realpath "$PREFIX"/lib/python[23].* | head -n 1)" >/dev/null 2>&1 || true

# uv would insist on the exact version in .python-version, which the project has said that it can do without.
if [ -s "$BUILD/passed-over" ]; then
    echo "ralph-env: UV_PYTHON=$("$PREFIX/bin/python" -c 'import platform; print(platform.python_version())')"
fi
