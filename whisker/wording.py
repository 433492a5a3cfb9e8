"""Phrases that messages and reports share."""


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Such as ``1 trial`` or ``2,000 trials``."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or f'{noun}s'}"
