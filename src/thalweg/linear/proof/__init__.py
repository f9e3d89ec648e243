"""The proof of a gap, and when to try it. docs/certificate.md has the numbered equations."""
