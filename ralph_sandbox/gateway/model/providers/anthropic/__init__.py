"""Anthropic's Messages API, which OpenRouter, LiteLLM and local model servers also serve."""
