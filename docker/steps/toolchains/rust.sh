install_packages "$@"

# Fails the build here, rather than the project's set-up, if Rust cannot link with the system's compiler.
echo 'fn main() {}' | "$BIN/rustc" -o "$BUILD/linked" -
