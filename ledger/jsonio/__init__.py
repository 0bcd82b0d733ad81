"""Reading JSON from outside: request bodies, logs, exports and seals."""
