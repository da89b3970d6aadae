"""Everything that an output holds, with its compressed and encoded parts opened."""
import base64
import gzip
import re
from pathlib import Path

from support import need, run, sonde


def unpacked(path):
    content = Path(path).read_bytes()
    if content.startswith(b"\x28\xb5\x2f\xfd"):
        need("zstd")
        return run("zstd", "-dc", path, text=False).stdout
    if content.startswith(b"\x1f\x8b"):
        return gzip.decompress(content)
    return content + b"".join(gzip.decompress(base64.b64decode(part))
                              for part in re.findall(rb"H4sI[\w+/=]{40,}", content))


def page(*arguments, **options):
    """The content of a flame graph page, and what was said while it was made."""
    said = sonde("flame", "-o", "page.html", *arguments, **options).stderr
    return unpacked("page.html"), said
