# Ruby has brought Bundler since 2.6.
"$BIN/bundle" --version >/dev/null
