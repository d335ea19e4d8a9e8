"""Authorities, certificates and stores, made by openssl and by Java's keytool."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.ports import HOST
from harness.programs import run

NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc")
KEYTOOL = ("keytool", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC")


@dataclass(frozen=True)
class Identity:
    """A key, its certificate, and the certificates above that, in a folder of their own."""

    folder: Path

    @classmethod
    def authority(cls, folder: Path, subject: str = "/CN=authority") -> "Identity":
        made = cls(Path(tempfile.mkdtemp(dir=folder)))
        run(
            [
                "openssl",
                "req",
                "-x509",
                *NEW_KEY,
                "-subj",
                subject,
                "-keyout",
                made.key,
                "-out",
                made.certificate,
            ]
        )
        made.chain.write_text(made.certificate.read_text())
        return made

    def issue(
        self, subject: str, names: str = f"IP:{HOST}", days: int = 2, may_issue: bool = False
    ) -> "Identity":
        made = Identity(Path(tempfile.mkdtemp(dir=self.folder)))
        wanted = [
            "-addext",
            f"subjectAltName={names}",
            "-addext",
            f"basicConstraints=CA:{str(may_issue).upper()}",
        ]
        naming = ["-utf8", "-subj", subject]
        request = run(["openssl", "req", "-new", *NEW_KEY, *naming, *wanted, "-keyout", made.key]).stdout
        signer = ["-CA", self.certificate, "-CAkey", self.key, "-days", days, "-copy_extensions", "copy"]
        run(["openssl", "x509", "-req", *signer, "-out", made.certificate], stdin=request)
        made.chain.write_text(made.certificate.read_text() + self.chain.read_text())
        made.pem.write_text(made.key.read_text() + made.chain.read_text())
        return made

    @property
    def key(self) -> Path:
        return self.folder / "key.pem"

    @property
    def certificate(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def chain(self) -> Path:
        return self.folder / "chain.pem"

    @property
    def pem(self) -> Path:
        """The key and the chain in one file."""
        return self.folder / "store.pem"

    def encrypted_key(self, password: str) -> str:
        return run(["openssl", "pkcs8", "-topk8", "-in", self.key, "-passout", f"pass:{password}"]).stdout

    def pkcs12(self, password: str, legacy: bool = False) -> Path:
        path = self.folder / f"store-{legacy}.p12"
        contents = ["-inkey", self.key, "-in", self.chain, "-name", "own", *["-legacy"] * legacy]
        run(["openssl", "pkcs12", "-export", *contents, "-passout", f"pass:{password}", "-out", path])
        return path

    def jks(self, password: str, key_password: str) -> Path:
        path = self.folder / "store.jks"
        source = ["-srckeystore", self.pkcs12(password), "-srcstorepass", password, "-srcalias", "own"]
        target = ["-destkeystore", path, "-deststoretype", "JKS", "-deststorepass", password]
        run([*KEYTOOL, "-importkeystore", *source, *target, "-destkeypass", key_password])
        return path

    def trust_store(self, store_type: str, password: str) -> Path:
        path = self.folder / f"trust-{store_type}"
        store = ["-keystore", path, "-storetype", store_type, "-storepass", password]
        run([*KEYTOOL, "-importcert", "-noprompt", "-file", self.certificate, *store])
        return path
