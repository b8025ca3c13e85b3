"""An aiosmtpd for tests, on loopback. Arguments: user, password, a folder with cert.pem and key.pem, and three ports.

The ports take STARTTLS with a login, implicit TLS with a login, and plain text. Mail goes to the folder's `inbox`.
Recipients whose address starts with `gone` are unknown, and mail that has the word `spam` is refused.
"""

import signal
import ssl
import sys
import uuid
from pathlib import Path
from typing import Any

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, Session

user, password, folder, *ports = sys.argv[1:]
inbox = Path(folder) / "inbox"
inbox.mkdir()
tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
tls.load_cert_chain(f"{folder}/cert.pem", f"{folder}/key.pem")


class Inbox:
    async def handle_RCPT(self, server: SMTP, session: Session, envelope: Envelope, address: str, options: Any) -> str:
        if address.startswith("gone"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        content = envelope.original_content or b""
        if b"spam" in content:
            return "554 Refused"
        for recipient in envelope.rcpt_tos:
            (inbox / f"{uuid.uuid4()}-{recipient}").write_bytes(content)
        return "250 OK"


def check_login(server: SMTP, session: Session, envelope: Envelope, mechanism: str, given: Any) -> AuthResult:
    return AuthResult(success=(given.login, given.password) == (user.encode(), password.encode()), handled=False)


login: dict[str, Any] = {"authenticator": check_login, "auth_required": True}
kinds: list[dict[str, Any]] = [
    login | {"tls_context": tls, "require_starttls": True},
    login | {"ssl_context": tls, "auth_require_tls": False},
    {},
]
for port, options in zip(ports, kinds, strict=True):
    Controller(Inbox(), hostname="127.0.0.1", port=int(port), **options).start()
(Path(folder) / "ready").touch()
signal.pause()
