"""`python -m ralph_sandbox.config.clouds.fetch aws|azure|google`: prints a credential as JSON, for login.py.

Each library looks for a login as the cloud's own tools do. It is imported only here.
"""

import json
import re
import sys
from contextlib import redirect_stdout
from datetime import UTC

# The libraries share no exception class, and azure-identity keeps only the text of what it caught.
_TEMPORARY = re.compile(
    r"Connect\w*(Error|Timeout)|ReadTimeout|TransportError|ServiceRe(quest|sponse)Error|Throttl|timed out"
    r"|Failed to (establish|resolve)|temporarily[_ ]unavailable|Service ?Unavailable|\b(429|50[0234])\b",
    re.IGNORECASE,
)


def from_aws() -> dict[str, object]:
    from botocore.exceptions import NoCredentialsError
    from botocore.session import Session

    session = Session()
    if (found := session.get_credentials()) is None:
        raise NoCredentialsError
    keys = found.get_frozen_credentials()
    expiry = getattr(found, "_expiry_time", None)  # botocore has no public name for it
    return {
        "value": keys.secret_key,
        "key_id": keys.access_key,
        "session_token": keys.token,
        "expires": expiry and expiry.timestamp(),
        "region": session.get_config_variable("region"),
        "source": f"botocore ({found.method})",
    }


def from_azure() -> dict[str, object]:
    from azure.identity import DefaultAzureCredential

    token = DefaultAzureCredential().get_token("https://cognitiveservices.azure.com/.default")
    return {"value": token.token, "expires": token.expires_on, "source": "azure-identity"}


def from_google() -> dict[str, object]:
    import google.auth
    from google.auth.transport.requests import Request

    found, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
    found.refresh(Request())  # type: ignore[no-untyped-call]
    expires = found.expiry and found.expiry.replace(tzinfo=UTC).timestamp()
    return {"value": found.token, "expires": expires, "source": "google-auth"}


def main(cloud: str) -> dict[str, object]:
    try:
        with redirect_stdout(sys.stderr):
            return {"aws": from_aws, "azure": from_azure, "google": from_google}[cloud]()
    except Exception as error:
        temporary = getattr(error, "retryable", False) or _TEMPORARY.search(f"{type(error).__name__} {error}")
        # Google's errors have the whole reply as a second argument.
        said = str(error.args[0] if len(error.args) == 2 and isinstance(error.args[0], str) else error)
        return {"error": said or type(error).__name__, "lasting": not temporary}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
