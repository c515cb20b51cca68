"""Text against its stored copy. CLWHY_UPDATE_GOLDEN=1 stores it anew."""

import os


def assert_stored(path, text):
    if os.environ.get("CLWHY_UPDATE_GOLDEN"):
        path.write_text(text, "utf-8")
    assert text == path.read_text("utf-8")
