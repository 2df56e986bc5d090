install_packages "$@"

# Fails the build here, rather than the project's set-up, if Go cannot find its own files.
"$BIN/go" list fmt >/dev/null
