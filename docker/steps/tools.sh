# The tools that every sandbox has. A base image's own Node stays the only one.
set -eu

set -- ca-certificates curl git git-lfs jq make procps ripgrep
set -- "$@" python3 python3-pip python3-venv python-is-python3
# For packages that compile when they are installed. Debian's npm brings Node's headers.
set -- "$@" gcc g++ libc6-dev libffi-dev libssl-dev pkg-config python3-dev zlib1g-dev
# What agents and install scripts expect of any machine. Claude Code reads a PDF's pages with poppler.
set -- "$@" bc bzip2 file less netbase patch poppler-utils rsync tree tzdata unzip wget xxd xz-utils zip zstd
# Gives a name to a user whom /etc/passwd does not know, as with --in-place.
set -- "$@" libnss-wrapper
command -v node >/dev/null || set -- "$@" nodejs
command -v npm >/dev/null || set -- "$@" npm
sh "$BUILD/packages.sh" "$@"

if ! /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    echo "The base image is too old: it needs Python 3.10, as in Debian 12 or Ubuntu 22.04." >&2
    exit 1
fi
