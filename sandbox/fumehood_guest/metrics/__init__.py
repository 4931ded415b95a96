"""Summaries of Lighthouse reports and access logs. Each object takes one call at a time."""

from fumehood_guest.metrics.logs import Logs
from fumehood_guest.metrics.reports import Reports

__all__ = ["Logs", "Reports"]
