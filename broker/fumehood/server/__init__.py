"""Speaks MCP and forwards to the broker. It holds no privileges and decides nothing."""
