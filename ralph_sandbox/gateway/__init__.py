"""The sandbox's only way out. Runs as its own process, and imports nothing else of ralph-sandbox.

It needs only Python 3.11's standard library and h11. It serves two unix sockets: the broker, for model calls,
and the proxy, for all else. Read the files in this order:

- The process: protocol, __main__, server, wire, dialer, lookups, names, reports.
- The proxy, in egress/: proxy, rules, addresses, tunnel, hello, messages. For read-only hosts: tls,
  inspection, read_only, git_fetch, paths, masking.
- The broker, in model/: provider, services, broker, call, upstream, credential, reply_reader, json_objects,
  redaction, allowed_models, failures, holding, budget, pricing, receipts.
- The model APIs, in model/providers/: anthropic/, on which clouds/ builds, and openai/.

I/O is confined to __main__, server, wire, dialer and lookups; proxy, tunnel, messages and tls; and broker,
call and upstream.
"""
