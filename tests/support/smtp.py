"""A real SMTP server on loopback."""

import asyncio
import email
import email.policy
import socket
import threading

from aiosmtpd.smtp import SMTP


class Mailbox:
    """`messages` has each mail that it accepted, and `recipients` whom each was for.

    `address` is HOST:PORT, for EMAIL_URL, and `url` is an alert channel's address. While `refusal` holds an SMTP reply,
    such as "550 No such user", every recipient gets that.
    """

    def __init__(self):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.server_address = self._socket.getsockname()
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"mailto://{self.address}?from=afterlog@example.com&to=oncall@example.com"
        self.messages, self.recipients = [], []
        self.refusal = None

    def __enter__(self):
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._leaving.set()
        self._thread.join()

    async def _serve(self):
        loop = asyncio.get_running_loop()
        async with await loop.create_server(lambda: SMTP(self, hostname="localhost"), sock=self._socket):
            await asyncio.to_thread(self._leaving.wait)

    async def handle_RCPT(self, _server, _session, envelope, address, _options):  # noqa: N802 - aiosmtpd's name
        if self.refusal:
            return self.refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        self.recipients.append(envelope.rcpt_tos)
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"
