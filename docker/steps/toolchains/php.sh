# conda-forge has no Composer, and lacks some releases of PHP. So the distribution's PHP is a candidate too.
sh "$BUILD/packages.sh" composer php-cli php-bcmath php-curl php-intl php-mbstring php-sqlite3 php-xml php-zip
SYSTEM_VERSION=$(/usr/bin/php -r 'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION, ".", PHP_RELEASE_VERSION;')
export SYSTEM_VERSION
install_packages "$@"
[ -d "$PREFIX" ] || exit 0

printf '%s\n' 'memory_limit = -1' 'include_path = ".:/usr/share/php"' >"$PREFIX/lib/php.ini"
printf '#!/bin/sh\nexec "%s" -d display_errors=stderr /usr/bin/composer "$@"\n' "$PREFIX/bin/php" >"$BIN/composer"
chmod 755 "$BIN/composer"
"$BIN/composer" --version >/dev/null 2>&1 || echo "ralph-say: The distribution's Composer does not run on this PHP."
"$BIN/php" -m | grep -qx mbstring ||
    echo "ralph-say: This build of PHP lacks mbstring, which PHPUnit needs. PHP ${SYSTEM_VERSION%.*} has it."
