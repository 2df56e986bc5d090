"""Issues and pull requests. All of it runs on the host, so no forge token enters a sandbox."""
