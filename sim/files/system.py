"""What operating systems, archivers and file servers leave in a user's folders."""

_SYSTEM_FILES = {
    *("thumbs.db", "ehthumbs.db", "ehthumbs_vista.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("__macosx", "__pycache__", "@eadir", "lost+found"),
}


def is_system_file(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or was put there by the system and not by the user."""
    return name.startswith(".") or name.lower() in _SYSTEM_FILES
