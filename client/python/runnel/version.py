"""The release, of both the client and the engine."""

VERSION = "0.2.0"
