"""Run Claude Code in a Ralph loop, in disposable, locked-down containers.

docs/architecture.md has the design and a glossary. The code also uses these words:

- account: a run's outcome, verdict, attention list and next steps, which all views take from views/account.py
- baseline: the first run of the checks, before any iteration
- box: a checkbox in a markdown task list
- builder: the agent that does the work, as opposed to the reviewer
- ending: how an iteration's turn stopped
- layout: the way in which another Ralph tool arranges its prompt and task list
- period: a stretch of a run under one set of `Terms`

What is stored keeps its name, even where the code has a better one. In order.json, `brief` is the `TaskSpec`
and `typed` is `Config.explicit`. In the journal, `trouble` is a model failure. In a trust record, `grants`
are the accepted trust requests.
"""
