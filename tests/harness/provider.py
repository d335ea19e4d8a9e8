"""An identity provider on loopback: it signs tokens with openssl, and serves them and its keys."""

import base64
import json
import ssl
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness.certificates import Identity
from harness.ports import HOST
from harness.programs import run

ISSUER, AUDIENCE, CLIENT_SECRET = "provider", "brokers", "client-secret"


def _encoded(part: bytes | dict[str, object]) -> str:
    raw = part if isinstance(part, bytes) else json.dumps(part).encode()
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


class Provider:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._keys = 0
        self.jwks = folder / "jwks.json"
        self.rotate()

    def rotate(self) -> None:
        """Replaces its key."""
        self._keys += 1
        self._key = self._folder / f"key-{self._keys}.pem"
        run(["openssl", "genrsa", "-out", self._key, 2048])
        modulus = run(["openssl", "rsa", "-in", self._key, "-noout", "-modulus"]).stdout.split("=")[1]
        key = {
            "kty": "RSA",
            "use": "sig",
            "kid": self._key.stem,
            "e": "AQAB",
            "n": _encoded(bytes.fromhex(modulus)),
        }
        self.jwks.write_text(json.dumps({"keys": [key]}))

    def token(self, user: str, signed: bool = True, **claims: object) -> str:
        now = int(time.time())
        usual = {"sub": user, "iss": ISSUER, "aud": AUDIENCE, "iat": now, "exp": now + 3600}
        header = _encoded({"alg": "RS256" if signed else "none", "kid": self._key.stem})
        text = f"{header}.{_encoded(usual | claims)}"
        signer = ["openssl", "dgst", "-sha256", "-sign", str(self._key)]
        return f"{text}.{_encoded(subprocess.check_output(signer, input=text.encode()) if signed else b'')}"

    def settings(self, jwks_url: str = "") -> dict[str, object]:
        return {
            "sasl.oauthbearer.jwks.endpoint.url": jwks_url or self.jwks.as_uri(),
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "sasl.oauthbearer.expected.audience": AUDIENCE,
        }

    @contextmanager
    def serving(self, identity: Identity) -> Iterator[str]:
        """Yields its https URL, where GET gives the keys and POST a token."""
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.answer(200, provider.jwks.read_text())

            def do_POST(self) -> None:
                form = self.rfile.read(int(self.headers["Content-Length"]))
                user, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().split(":")
                if secret == CLIENT_SECRET and b"grant_type=client_credentials" in form:
                    self.answer(200, json.dumps({"access_token": provider.token(user)}))
                else:
                    self.answer(401, "{}")

            def answer(self, status: int, body: str) -> None:
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(identity.pem)
        with ThreadingHTTPServer((HOST, 0), Handler) as server:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"https://{HOST}:{server.server_port}/"
            finally:
                server.shutdown()
