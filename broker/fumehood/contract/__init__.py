"""What crosses the socket between server and broker: arguments, results and errors."""
