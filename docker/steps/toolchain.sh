# Installs one toolchain from conda-forge. Arguments: its name, its version and its packages.
# Each has a prefix of its own, and only its own programs are linked into $BIN. A sandbox puts $BIN on the
# path of its job; the image's own path stays as it is, for the entry script, the keeper and the agent.
set -eu
export PREFIX="/opt/toolchains/$1" BIN=/opt/toolchains/bin

install_packages() {
    /usr/bin/python3 -m pip install --quiet --disable-pip-version-check \
        --only-binary=:all: --target "$BUILD/rattler" py-rattler==0.30.0
    PYTHONPATH="$BUILD/rattler" /usr/bin/python3 -B "$BUILD/conda.py" "$@"

    # The records name the mirror, perhaps with its login.
    rm -rf "$PREFIX/conda-meta" "$PREFIX/share/doc" "$PREFIX/share/man" "$PREFIX/man"
    # The system's bundle is the one that gains the company's authorities.
    for bundle in cacert.pem cert.pem; do
        [ ! -d "$PREFIX/ssl" ] || ln -sf /etc/ssl/certs/ca-certificates.crt "$PREFIX/ssl/$bundle"
    done

    # conda-forge's builds remember their compiler by these names. The system's stands in for it.
    for tool in ar as c++ cc cpp g++ gcc ld nm objcopy objdump pkg-config ranlib strip; do
        ln -sf "/usr/bin/$tool" "$BIN/$(uname -m)-conda-linux-gnu-$tool"
    done
}

# This is the toolchain's file in toolchains/. It calls install_packages, and does what else is needed.
. "$BUILD/own.sh"
