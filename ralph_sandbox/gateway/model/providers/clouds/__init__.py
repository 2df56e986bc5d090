"""The clouds that serve Claude. Each varies the Messages API; a body is signed, and never translated.

The CLI runs in the cloud's own mode, so the cloud gets what any user's CLI sends, and no SDK is needed here.
"""
