"""What it means for an iteration to survive the model service's bad spells, however long they are."""

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say

REMEMBER = Bash("echo walnut")
DONE = Say("<promise>COMPLETE</promise>")


def survives(ralph, model, *flags, calls):
    """Runs a script that opens with REMEMBER, and checks that one conversation paid for `calls` calls.

    None stands for every request that the model received.
    """
    started = ralph.start("run", "Work.", "--max-iterations", 1, "--json", *flags)
    started.process.wait()
    done = started.wait()
    assert done.json["outcome"] == "completed", done.stderr
    assert [end.ending for end in ralph.events(ev.IterationEnded)] == ["finished"]
    assert len(model.prompts) == 1
    assert "walnut" in str(model.requests[-1].messages)
    assert all(request.body["stream"] for request in model.requests)
    assert len(ralph.events(ev.ModelCalled)) == (calls or len(model.requests))
    return done
