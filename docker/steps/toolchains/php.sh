# conda-forge has no Composer, so the distribution's is run with this PHP.
sh "$BUILD/packages.sh" composer
printf '%s\n' 'memory_limit = -1' 'include_path = ".:/usr/share/php"' >"$PREFIX/lib/php.ini"
printf '#!/bin/sh\nexec "%s" /usr/bin/composer "$@"\n' "$PREFIX/bin/php" >"$BIN/composer"
chmod 755 "$BIN/composer"
