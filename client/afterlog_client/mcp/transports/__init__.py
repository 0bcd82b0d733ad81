"""How messages travel: to the host on stdio or HTTP, and to the server as a child process or at an address."""
