import os
import shutil


def find_chromium():
    """The program's path, or None. The headless shell is the same engine without a window, and a third quicker."""
    names = (os.environ.get("CHROMIUM"), "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, filter(None, names))), None)
