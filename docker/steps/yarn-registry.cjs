// Yarn 1 fetches each package from the host that its lock file names, whatever the registry. Where the policy
// does not allow that host, this asks the user's registry instead, as npm does. Yarn still checks the lock
// file's hash, and leaves the file as it is. The `node` launcher preloads this.
"use strict";
const path = require("path");
const url = require("url");

const registry = process.env.RALPH_NPM_REGISTRY;
const rules = (process.env.RALPH_ALLOWED_HOSTS || "").split(" ").map((rule) => rule.replace(/:\d+$/, ""));
const TARBALL = /^https?:\/\/([^/:@]+)(\/(?:@[^/]+\/)?[^/]+\/-\/.+\.tgz(?:#.*)?)$/;

function allowed(host) {
  return rules.some((rule) => (rule.startsWith("*") ? host.endsWith(rule.replace(/^\*+/, "")) : host === rule));
}

// The scripts that Yarn starts inherit the preload, and are left alone.
if (registry && /^(yarn|corepack)/.test(path.basename(process.argv[1] || ""))) {
  const parse = url.parse;
  url.parse = (text, ...rest) => {
    const found = TARBALL.exec(text);
    return parse(found && !allowed(found[1]) ? registry + found[2] : text, ...rest);
  };
}
