"""The errors that a user sees. Each names its cause and the next step, and has an exit code."""

RESUME = "The work so far is kept: continue with `ralph-sandbox resume`."


class RalphError(Exception):
    exit_code = 1

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(f"{cause} {next_step}".strip())
        self.cause = cause
        self.next_step = next_step


class UsageError(RalphError):
    """Wrong input or settings. If it reaches the user, nothing was started."""

    exit_code = 2


class InfrastructureError(RalphError):
    """The engine, the gateway, git or the disk broke. A failed agent or a policy's refusal is never this."""


class LoginError(UsageError):
    """A cloud's library gave no credential. It is not `lasting` if the issuer could not be reached."""

    def __init__(self, cause: str, next_step: str, lasting: bool = True) -> None:
        super().__init__(cause, next_step)
        self.lasting = lasting
