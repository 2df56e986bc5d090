"""Takes a checkpoint: commits the workspace's files on top of the last one and the agent's commits."""

import re
from collections.abc import Iterable
from itertools import chain

import account
import agent_git
import attributes
import checkout
import commits
import files
import git
import ignored
import index
from git import INDEX, SUBMODULE, TREE, Change
from passed import SETTING_UP
from rules import Rules

TIPS_LIMIT = 32  # of the agent's branches and stashes
NAMED = 5  # paths in one note
ROUNDS = 3  # of staging again after a .gitignore was changed

Fetched = dict[str, list[Change]]  # the agent's commits: each tip, and what was changed on the way to it


class Checkpoint:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.notes: list[str] = []
        self.restored: list[str] = []
        self.left_out: dict[str, str] = {}  # path: why
        self._with_secrets: dict[str, tuple[str, bool]] = {}  # from `PassedSecrets.find_files`
        self._edits: str | None = None  # in place: the commit that keeps what was put back

    def take(self, message: str) -> None:
        files.unlock(TREE)
        head, refs, status = git.head(), agent_git.read_refs(), self._status()
        pinned = attributes.pin(self._rules, head, [*status.changed, *status.new, *status.ignored])
        fetched = self._fetch(head, refs)
        current = refs.current if refs.current in fetched else head
        parents, summary = self._parents(head, current, fetched)
        committed = self._allowed(head, current) if current != head else []
        self._stage(status, committed)
        rewritten = []
        for name, tip in refs.branches.items():
            if tip != current and tip in (head, *fetched):
                rewritten += self._merge_branch(name, tip, current)
        changes, restored = self._restore_protected(parents)
        for _ in range(ROUNDS):
            if not any(path.endswith(".gitignore") for path in (*rewritten, *restored)):
                break
            # The ignore rules are no longer those by which the files were staged.
            status, rewritten = self._status(), []
            self._stage(status, [])
            changes, restored = self._restore_protected(parents)
        if not self._rules.in_place:
            attributes.write_again(pinned)
        self._account(status)
        if len(parents) > 1 or parents[0] != head or changes:
            tree = git.line("write-tree")
            is_committed = parents != [head] and tree == git.line("rev-parse", f"{parents[0]}^{{tree}}")
            reuse = is_committed and len(parents) == 1
            git.set_head(parents[0] if reuse else git.commit(tree, parents, message + summary))
        self._add_notes(refs, fetched, folded=bool(summary))
        # Stay on the agent's branch, or a prompt that names one would have it created in every iteration.
        agent_git.rebuild(self._rules, git.head(), refs.branch or self._rules.branch, INDEX)

    def unreport_edits_in(self, tip: str) -> None:
        """Stops reporting as put back the protected edits that the user's commit `tip` has too."""
        if self._edits:
            differing = {change.path for change in git.diff(self._edits, tip)}
            self.restored = [path for path in self.restored if path in differing]
            self.notes = [note for note in self.notes if self.restored or self._edits[:12] not in note]

    def _status(self) -> index.Status:
        status = index.status(self._rules)
        if status.repaired:
            self.notes.append(
                f"A virtualenv put `*` in {_listed(status.repaired)}, which hid other files too, so that"
                " was undone. The virtualenv itself stays out of commits."
            )
        return status

    def _fetch(self, head: str, refs: agent_git.Refs) -> Fetched:
        found = dict.fromkeys((refs.current, *refs.branches.values(), *refs.stashes))
        tips = [tip for tip in found if tip and tip != head]
        attempts = {tip: commits.fetch(tip, self._rules.limit) for tip in tips[:TIPS_LIMIT]}
        fetched = {tip: changes for tip, changes in attempts.items() if changes is not None}
        if fetched and self._rules.lfs:
            commits.fetch_lfs()
        if len(fetched) < len(tips):
            self.notes.append(
                "Some of the agent's commits were damaged, too large or too many to read."
                " The files in the workspace were committed instead."
            )
        return fetched

    def _parents(self, head: str, current: str, tips: Fetched) -> tuple[list[str], str]:
        """The new commit's parents, and the subjects of the agent's commits if those are folded into it."""
        if not tips:
            return [head], ""
        passed = self._rules.passed
        objection = commits.objection([*chain(*tips.values())], self._rules)
        if not objection and (name := passed.found_in_commits(tips)):
            objection = f"they hold the value of {name}"
        if objection:
            self.notes.append(f"The agent's commits were folded into one, because {objection}.")
            log = git.line("log", "--no-mailmap", "--reverse", "-100", "--format=* %s", *tips, "^HEAD", "--")
            return [head], "\n\n" + "\n".join(line[:100] for line in passed.mask(log).split("\n"))
        parents = git.line("merge-base", "--independent", head, *tips).split()
        return sorted(parents, key=lambda parent: (parent != head, parent != current)), ""

    def _stage(self, status: index.Status, committed: list[Change]) -> None:
        rules = self._rules
        # An ignored file is staged if the agent committed it, and unstaged if the agent untracked it.
        forced = [path for path, old, _ in committed if old is None]
        if rules.only is not None:
            wanted = (path for path in ignored.inside() if re.match(rules.only, path))
            forced += [path for path in wanted if not rules.is_dependency(path)]
        if rules.guard_ignored:
            forced += ignored.hidden_by_agent(status.ignored, rules)
        forced = [path for path in forced if not (rules.is_private(path) or files.is_too_deep(path))]
        paths = {*status.changed, *status.new, *forced}
        paths.update(path for path in rules.always if files.is_regular(TREE / path))
        # Half of the limit is for the agent's commits.
        self.left_out |= index.stage(paths, rules.limit // 2)
        untracked = [path for path, _, new in committed if new is None and files.is_regular(TREE / path)]
        index.unstage(ignored.among(untracked) - set(rules.always))

    def _account(self, status: index.Status) -> None:
        """Records each file that is on the disk but not in the index, with the reason."""
        found = account.take(self._rules, status)
        self.left_out = found.left_out | self.left_out
        self.left_out |= dict.fromkeys(checkout.edited_submodules(), "edits inside submodules")
        for path, (name, _) in self._with_secrets.items():
            self.left_out[path] = f"they hold the value of {name}, which the run was given as a secret"
        # Every set-up writes these anew, so nothing is lost with them.
        from_setup = {path: name for path, (name, by_setup) in self._with_secrets.items() if by_setup}
        self.left_out = {path: why for path, why in self.left_out.items() if path not in from_setup}
        if from_setup and SETTING_UP.exists():
            self.notes.append(
                f"Not committed, as the set-up wrote the value of {_listed(set(from_setup.values()))} there:"
                f" {_listed(from_setup)}."
            )
        if found.refused:
            self.notes.append(
                "Not committed, as the user has a hidden or included file at the same path:"
                f" {_listed(found.refused)}. Work that is to be kept needs another name."
            )

    def _allowed(self, old: str, new: str) -> list[Change]:
        """The changes between two commits, without those that no checkpoint may hold."""
        rules = self._rules
        return [
            Change(path, before, after)
            for path, before, after in git.diff(old, new)
            if not rules.is_private(path)
            and not (before is None and (rules.is_dependency(path) or files.is_too_deep(path)))
            and not (after and after.mode == SUBMODULE)
        ]

    def _merge_branch(self, name: str, tip: str, current: str) -> list[str]:
        """Merges a branch that the agent has left into the workspace's files. Returns its changed paths."""
        changes = [c for c in self._allowed(git.merge_base(current, tip), tip) if c.path not in self.left_out]
        if changes:
            clashes = index.merge(changes, self._rules, overrule=False)
            kept = f", except where the workspace's own files differ: {_listed(clashes)}" if clashes else ""
            self.notes.append(f"The work on the branch {name[:100]} was merged in{kept}.")
        return [change.path for change in changes]

    def _restore_protected(self, parents: list[str]) -> tuple[bool, list[str]]:
        """Puts back what may not change. Returns whether any change is left, and what it put back."""
        rules, changes = self._rules, index.staged()
        barred = {path: old for path, old, _ in changes if rules.is_private(path) or rules.is_protected(path)}
        restored = [path for path in barred if not rules.is_private(path)]
        self.restored += restored
        written = {path: old for path, old, new in changes if new and (rules.in_place or path not in barred)}
        self._with_secrets = rules.passed.find_files(list(written))
        index.record({path: written[path] for path in self._with_secrets})
        if restored and rules.in_place:
            # The edit may be the user's own, so it must not be lost.
            subject = "Keep edits to protected paths, which are put back next"
            self._edits = git.commit(git.line("write-tree"), parents, subject)
            parents[:] = [self._edits]
            self.notes.append(f"The edits that were put back are kept in commit {parents[0][:12]}.")
        index.apply(barred, rules)
        return len(barred.keys() | self._with_secrets.keys()) < len(changes), restored

    def _add_notes(self, refs: agent_git.Refs, fetched: Fetched, folded: bool) -> None:
        if refs.unfinished:
            self.notes.append(f"A {refs.unfinished} was left unfinished, so files may hold conflict markers.")
        how = (
            "They are not in the branch's history either, so only the agent can get them, until the run ends"
            if folded
            else "To get them"
        )
        for stash in refs.stashes:
            if stash in fetched:
                self.notes.append(f"Stashed changes were not applied. {how}: git stash apply {stash[:12]}")
        for why in dict.fromkeys(self.left_out.values()):
            paths = _listed(path for path, reason in self.left_out.items() if reason == why)
            self.notes.append(f"Not in the checkpoint ({why}): {paths}.")


def _listed(paths: Iterable[str]) -> str:
    names = sorted(paths)
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return ", ".join(name[:100] for name in names[:NAMED]) + more
