"""Compiles a test program once for a whole `make test`, which names the folder and empties it."""
import hashlib
import os
import re
from pathlib import Path

FOLDER = os.environ.get("SONDE_PROGRAM_CACHE")
# These read and write no other file of the test.
PLAIN_FLAG = re.compile(r"-(O\w|g\d?|gdwarf-\d|D\w+(=\w+)?|l\w+|w|s|shared|static|no-pie|"
                        r"f(no-)?(omit-frame-pointer|PIC|pic|plt|unroll-loops))")


def compile_once(compile_it, output, compiler, source, flags):
    """`compile_it` makes `output` from a source that no test changes."""
    here = os.getcwdb()
    if not (FOLDER and here == os.environb[b"HOME"]
            and all(PLAIN_FLAG.fullmatch(str(flag)) for flag in flags)):
        return compile_it()
    # The debug data names the folder of the compilation, which is each test's own.
    placeholder = b"/placeholder".ljust(len(here), b"_")
    key = hashlib.sha256(repr((compiler, source, flags, len(here))).encode()).hexdigest()
    kept = Path(FOLDER, key)
    if kept.exists():
        output.unlink(missing_ok=True)
        output.write_bytes(kept.read_bytes().replace(placeholder, here))
        output.chmod(0o755)
        return
    compile_it()
    draft = kept.with_suffix(f".{os.getpid()}")
    draft.write_bytes(output.read_bytes().replace(here, placeholder))
    draft.rename(kept)
