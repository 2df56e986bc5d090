"""What the clouds have in common: which models are served, what they cost, and how a refusal is worded."""

import re
from dataclasses import replace

from ....protocol import Secret
from ....wire import Header
from ...allowed_models import refusal
from ...pricing import REGIONAL_FACTOR, plain_name
from ...provider import Outgoing, Route, VettedCall
from ..anthropic import vetting
from ..anthropic.provider import AnthropicProvider

CLAUDE_ID = r"claude-[a-z0-9][a-z0-9.@:-]*"
# The models before Claude 4.5 cost the same on every endpoint.
_NO_SURCHARGE = re.compile(r"claude-([23v]|instant|(opus|sonnet)-4(-1)?$)")


class CloudProvider(AnthropicProvider):
    """Serves Claude's own models, and the deployments or profiles that the user named.

    A cloud's credential usually opens much more than that: other vendors' models, at prices that the meter
    does not know.
    """

    def vet(self, route: Route, body: bytes) -> VettedCall:
        call = vetting.vet(route, body, self._policy.server_tools, self._refusal)
        model = self._service.named_models.get(call.model, call.model)
        return replace(call, model=model, price_factor=self._price_factor(call.model, model))

    def error_reply(self, status: int, message: str) -> tuple[int, list[Header], bytes]:
        # On a cloud, Claude Code takes a 401 or 403 for a bad login of its own, and repeats the call.
        return super().error_reply(402 if status in (401, 403) else status, message)

    def _credential_headers(self, secret: Secret, call: Outgoing) -> dict[bytes, bytes]:
        # A company's own gateway in front of the cloud may want none.
        return super()._credential_headers(secret, call) if secret.value else {}

    def _refusal(self, name: str) -> str | None:
        named, policy = self._service.named_models, self._policy
        if name not in named and not self._serves(name):
            return (
                f"{name} is neither a Claude model of this run's region nor one that you have named. "
                "To use it, name it with --model or in a variable of your own, such as ANTHROPIC_MODEL."
            )
        # The policy may go by the cloud's name or by the model behind it.
        names = (name, named.get(name, name))
        denials = [refusal(each, (), policy.denied_models) for each in names]
        unlisted = [refusal(each, policy.models, ()) for each in names]
        return next(filter(None, denials), None) or (unlisted[0] if all(unlisted) else None)

    def _serves(self, name: str) -> bool:
        return bool(re.fullmatch(CLAUDE_ID, name))

    def _price_factor(self, name: str, model: str) -> float:
        """Returns the surcharge on a call to `name`, which is the cloud's name for `model`."""
        return 1.0


def regional_factor(model: str) -> float:
    return 1.0 if _NO_SURCHARGE.match(plain_name(model)) else REGIONAL_FACTOR
