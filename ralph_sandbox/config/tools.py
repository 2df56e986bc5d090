"""The `[image] tools` setting: a version for each toolchain."""

Tools = dict[str, str]
