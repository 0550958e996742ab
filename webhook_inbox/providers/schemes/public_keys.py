"""Schemes in which the sender holds a private key, and the endpoint's secret only pins it.

Signing uses a throwaway key that lives as long as the process.
"""

import base64
import re
from abc import abstractmethod
from dataclasses import dataclass
from functools import cache, lru_cache

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from webhook_inbox.providers.schemes import Signature

# A public-key operation is slow enough for a long list of signatures to be a burden.
MOST_CHECKED = 8


@dataclass(frozen=True)
class PublicKeySignature(Signature):
    @abstractmethod
    def check(self, signature: bytes, message: bytes, key: bytes) -> None:
        """Raise InvalidSignature unless the holder of this public key made the signature."""

    def matches(self, signatures: list[bytes], message: bytes, key: bytes) -> bool:
        for signature in signatures[:MOST_CHECKED]:
            try:
                self.check(signature, message, key)
            except InvalidSignature:
                continue
            return True
        return False

    def can_sign(self, secret: str) -> bool:
        return False


@cache
def _throwaway_ed25519() -> Ed25519PrivateKey:
    return Ed25519PrivateKey.generate()


@dataclass(frozen=True)
class Ed25519(PublicKeySignature):
    """`key` must give the 32 bytes of the public key."""

    def check(self, signature: bytes, message: bytes, key: bytes) -> None:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)

    def compute(self, message: bytes, key: bytes) -> bytes:
        return _throwaway_ed25519().sign(message)

    def generate_secret(self) -> str:
        return _throwaway_ed25519().public_key().public_bytes_raw().hex()


@cache
def _throwaway_ecdsa() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def ecdsa_key(secret: str) -> bytes:
    """Decode a public key that is written in base64, with or without the lines of PEM."""
    try:
        der = base64.b64decode(re.sub(r"-----[A-Z ]+-----|\s", "", secret), validate=True)
        _load_ecdsa(der)
    except ValueError, UnsupportedAlgorithm:
        raise ValueError("The secret must be the sender's elliptic-curve public key, in base64.") from None
    return der


@lru_cache(maxsize=256)
def _load_ecdsa(der: bytes) -> ec.EllipticCurvePublicKey:
    if not isinstance(key := serialization.load_der_public_key(der), ec.EllipticCurvePublicKey):
        raise ValueError("The key is of another kind.")
    return key


@dataclass(frozen=True)
class Ecdsa(PublicKeySignature):
    """A DER signature with SHA-256. `key` must give a DER public key, as `ecdsa_key` does."""

    def check(self, signature: bytes, message: bytes, key: bytes) -> None:
        _load_ecdsa(key).verify(signature, message, ec.ECDSA(hashes.SHA256()))

    def compute(self, message: bytes, key: bytes) -> bytes:
        return _throwaway_ecdsa().sign(message, ec.ECDSA(hashes.SHA256()))

    def generate_secret(self) -> str:
        public_key = _throwaway_ecdsa().public_key()
        der = public_key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        return base64.b64encode(der).decode()
