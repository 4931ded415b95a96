"""Finds posts by their words, and posts that resemble a text."""
