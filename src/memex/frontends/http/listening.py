"""A TCP port for a server. Nothing heavy is imported here."""

import socket

from memex.domain.errors import InvalidInputError, one_line


def listen(host: str, port: int) -> socket.socket:
    """Open a TCP socket that listens on this host and port."""
    address = "127.0.0.1" if host.lower() == "localhost" else host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, port), family=family)
    except (OSError, TypeError) as error:
        cause = one_line(error).partition("] ")[2].partition(" (while")[0] or one_line(error)
        flags = "--port" if address == "127.0.0.1" else "--host or --port"
        raise InvalidInputError(
            f"cannot listen on {host} port {port}: {cause}; choose another {flags}"
        ) from error
    # Connections inherit this. Without it, a reply's body would wait for the headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port = listener.getsockname()[:2]
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
