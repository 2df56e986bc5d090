"""The clouds that serve Claude. Each varies the Messages API; a body is signed, and never translated."""
