# The last step run as root: trusted certificates, the user, and no way to become anyone else.
set -eu

for certificate in "$BUILD"/*.crt; do
    [ -f "$certificate" ] || continue
    install -D -m 644 -t /usr/local/share/ca-certificates/ralph-sandbox "$certificate"
    cat "$certificate" >>/etc/ssl/certs/ca-certificates.crt
    # Java has a store of its own.
    for store in "${JAVA_HOME:-/nonexistent}/lib/security/cacerts" "${JAVA_HOME:-/nonexistent}/jre/lib/security/cacerts"; do
        [ -f "$store" ] || continue
        "$JAVA_HOME/bin/keytool" -importcert -noprompt -keystore "$store" -storepass changeit \
            -alias "ralph-sandbox-${certificate##*/}" -file "$certificate" ||
            echo "ralph-say: Java will not trust the added certificates: keytool could not change $store."
    done
done

# Some base images already have a user 1000, who may belong to groups such as sudo.
sed -i '/^[^:]*:[^:]*:1000:/d; /^agent:/d' /etc/passwd /etc/group
echo 'agent:x:1000:1000::/home/agent:/bin/bash' >>/etc/passwd
echo 'agent:x:1000:' >>/etc/group
install -d -o 1000 -g 1000 /workspace /home/agent /cache /keeper /session /run/ralph

rm -f /usr/bin/sudo /usr/bin/sudoedit /usr/local/bin/sudo
find / -xdev -type f -perm /6000 -exec chmod ug-s {} +
