"""Starts guests and builders on the project's engine, and checks what they answer."""
