# Installs the pinned Codex: two native files from the npm package's build for this processor, checked.
# Without the second, Codex starts, but every command of its newer models fails.
set -eu

version=0.177.3
case $(dpkg --print-architecture) in
amd64) build=x64 cpu=x86_64 sha512=l6avzBA53njl5CfebGNa2PN/sYb7QrNMgb598P9SRgpGmemNGVrt3IeW8Ov4ZCsZdMzkoZvl897mBzR+RjzRmg== ;;
arm64) build=arm64 cpu=aarch64 sha512=UKpOueFYuSQzb9g004tLHgrGbTTBSQ9NVU5AOLxI+urQkaXayKKrEUj5SJtnmdmm8ADSboSICNIT3EUplwoXPA== ;;
*) echo "Codex runs on amd64 and arm64 only." >&2 && exit 1 ;;
esac

cd "$BUILD"
archive=$(npm pack --loglevel=error "@openai/codex@$version-linux-$build")
if [ "$(openssl dgst -sha512 -binary "$archive" | base64 -w0)" != "$sha512" ]; then
    echo "The npm registry's copy of Codex $version does not have the pinned checksum." >&2
    exit 1
fi
programs=package/vendor/$cpu-unknown-linux-musl/bin
tar -xzf "$archive" "$programs"
install -m 755 "$programs/codex" "$programs/codex-code-mode-host" /usr/local/bin/
