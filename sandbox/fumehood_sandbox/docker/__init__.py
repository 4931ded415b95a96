"""Docker, and engines that speak its API. Docker's types stay in this package."""
