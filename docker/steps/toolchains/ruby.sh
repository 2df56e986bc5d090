install_packages "$@"

# It would have `gem` install into the read-only prefix, whatever GEM_HOME says.
rm -f "$PREFIX/etc/gemrc"
