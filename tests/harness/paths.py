"""Where the checkout, the built programs and the downloads are."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("AEROFLIGHT_CACHE", Path.home() / ".cache" / "aeroflight"))


def binaries(profile: str = "debug") -> Path:
    """The folder of the built programs, unless AEROFLIGHT_BINARIES names another."""
    built = Path(os.environ.get("CARGO_TARGET_DIR", CACHE / "target")) / profile
    return Path(os.environ.get("AEROFLIGHT_BINARIES", built))
