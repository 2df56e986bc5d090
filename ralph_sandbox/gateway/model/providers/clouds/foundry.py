"""Microsoft Foundry: the Messages API itself, where a model's name is that of a deployment."""

from .cloud import CloudProvider


class FoundryProvider(CloudProvider):
    api_name = "Microsoft Foundry"
    reply_headers = (*CloudProvider.reply_headers, b"apim-request-id")
