install_packages "$@"

java_home=$(dirname "$(dirname "$(realpath "$BIN/javac")")")
echo "ralph-env: JAVA_HOME=$java_home"
