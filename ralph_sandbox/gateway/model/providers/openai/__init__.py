"""OpenAI's Responses API, as Codex uses it."""
