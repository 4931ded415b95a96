"""Summaries of Lighthouse reports and access logs. Each object takes one call at a time."""
