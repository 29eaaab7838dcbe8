"""A program that hides paths in a sandbox. It reads them, and what to cover them with, from a descriptor.

`DESCRIPTOR run PROGRAM...` does so in a new sandbox, gives up the right to mount, and runs the rest. That is
for many paths: bubblewrap reads the table of mounts again for each one, and takes 9,000 arguments at most.
`DESCRIPTOR join PID` does so from outside, in the sandbox of a running process.
"""

import ctypes
import errno
import fcntl
import os
import signal
import sys

CLONE_NEWNS = 0x20000
MS_BIND = 0x1000
NS_GET_USERNS = 0xB701
CAPABILITY_VERSION_3 = 0x20080522


def main(listing: str, mode: str, *arguments: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def fail(step: str) -> None:
        sys.exit(f"omp's sandbox could not {step}: {os.strerror(ctypes.get_errno())}")

    with open(int(listing), "rb") as file:
        words = file.read().split(b"\0")
    if mode == "join":
        mounts = os.open(f"/proc/{arguments[0]}/ns/mnt", os.O_RDONLY)
        failed = libc.setns(fcntl.ioctl(mounts, NS_GET_USERNS), 0) or libc.setns(mounts, 0)
    else:
        failed = libc.unshare(CLONE_NEWNS)
    if failed:
        fail("hide the secret files")
    for source, target in zip(words[::2], words[1::2], strict=True):
        failed = libc.mount(source, target, None, ctypes.c_ulong(MS_BIND), None)
        if failed and ctypes.get_errno() != errno.ENOENT:
            fail(f"hide {os.fsdecode(target)}")
    if mode == "join":
        return
    # bubblewrap has set no_new_privs, so no program can win these back.
    if libc.capset((ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()):
        fail("give up its rights")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which programs would inherit
        signal.signal(number, signal.SIG_DFL)
    os.execvp(arguments[0], arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
