"""Talking to a port: in this process, over a pipe, or as the server at its other end."""
