"""A program that hides many paths inside a new sandbox, gives up the right to mount, and runs the rest.

bubblewrap reads the table of mounts again for each one that it makes, and takes 9,000 arguments at most.
"""

import ctypes
import errno
import os
import signal
import sys

CLONE_NEWNS = 0x20000
MS_BIND = 0x1000
CAPABILITY_VERSION_3 = 0x20080522


def main(listing: str, argv: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def fail(step: str) -> None:
        sys.exit(f"omp's sandbox could not {step}: {os.strerror(ctypes.get_errno())}")

    with open(int(listing), "rb") as file:
        words = file.read().split(b"\0")
    if libc.unshare(CLONE_NEWNS):
        fail("hide the secret files")
    for source, target in zip(words[::2], words[1::2], strict=True):
        if (
            libc.mount(source, target, None, ctypes.c_ulong(MS_BIND), None)
            and ctypes.get_errno() != errno.ENOENT
        ):
            fail(f"hide {os.fsdecode(target)}")
    # bubblewrap has set no_new_privs, so no program can win these back.
    if libc.capset((ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()):
        fail("give up its rights")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which programs would inherit
        signal.signal(number, signal.SIG_DFL)
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
