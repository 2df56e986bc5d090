"""What the sandbox adds to each iteration, and to the wait for the first."""

from functools import partial
from itertools import pairwise

from tests.benchmarks import rivals
from tests.benchmarks.figures import Figure, at_most, interleave, line
from tests.benchmarks.runs import CHANGE, Loop, openings, our_loop
from tests.support.releases import RELEASES, unpack_release

TOOL_SECONDS = 1


def iteration(bench):
    """From one iteration's first model request to the next one's, less the sleep in its one tool call.

    The call also changes a file, so ours includes a checkpoint of about a dozen git commands. That and the
    CLI's own start, in a new HOME, limit the figure. The next container starts while the agent waits, so only
    an iteration with hardly any wait is held up by it. rivals.py has the baselines.
    """
    rounds, iterations = bench.size(3, 1), bench.size(8, 2)
    loops = [our_loop(bench, bench.small_repo()), rivals.docker_loop(bench), rivals.bare_loop(bench)]
    srt, obstacle = f"sandbox-runtime {rivals.SRT_VERSION} loop", None
    try:
        openings(wrapped := rivals.srt_loop(bench), 1)
        loops.append(wrapped)
    except rivals.UnavailableError as error:
        obstacle = error
    ours, docker, bare, *others = interleave(
        rounds, *(partial(overheads, loop, iterations) for loop in loops)
    )
    yield Figure("Iteration, outside its tool call", ours, "`docker run` loop", docker, "s", at_most(1.0))
    yield Figure("The same", ours, "Bare loop", bare, "s", at_most(1.3))
    if obstacle:
        yield line("The same", "", srt, "", "", "none", f"not run: {obstacle}")
    else:
        yield Figure("The same", ours, srt, *others, "s")


def start(bench):
    """From spawning the command to the first request at the model, after one round that is not counted.

    The first release runs its own code and images, from git's history. Three stages limit the figure: Python
    loads the controller, three containers start where a plain loop starts one, and the CLI starts. Only the
    second can use more cores. A run pays this once.

    Two short cuts are not taken, since each was measured to save about 4%, which is within the noise.
    Starting the CLI before the gateway is open needs a second state in the sandbox's relay. Skipping the
    engine's network set-up leaves a sandbox with no `localhost` in its /etc/hosts.
    """
    first = our_loop(bench, bench.small_repo(), **unpack_release(RELEASES[0], bench.folder()))
    loops = (our_loop(bench, bench.small_repo()), first, rivals.docker_loop(bench))
    for loop in loops:
        openings(loop, 1)  # fills the caches that a second run finds full
    ours, before, docker = interleave(bench.size(21, 1), *(partial(openings, loop, 1) for loop in loops))
    yield Figure("Command to first model request", ours, f"Release {RELEASES[0]}", before, "s", at_most(1.2))
    yield Figure("The same", ours, "One `docker run`", docker, "s")


def overheads(loop: Loop, iterations: int) -> list[float]:
    times = openings(loop, iterations, f"sleep {TOOL_SECONDS} && {CHANGE}")
    return [later - earlier - TOOL_SECONDS for earlier, later in pairwise(times)]
