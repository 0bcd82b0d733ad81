import stat


def snapshot(root):
    """The content and mode of everything under a folder. What is not a file has no content."""
    return {
        path.relative_to(root).as_posix(): (
            path.read_bytes() if path.is_file() else None,
            stat.S_IMODE(path.stat().st_mode),
        )
        for path in root.rglob("*")
    }
