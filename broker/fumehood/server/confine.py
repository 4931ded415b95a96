"""Gives up, for good, everything but the descriptors that the process already has."""

import errno
import os
import sys
import termios
import threading
from typing import Final

# Nothing here takes a path, makes a connection, starts a thread or program, or sends a signal.
_SYSTEM_CALLS: Final = """
    read readv recvfrom recvmsg write writev close shutdown fstat lseek
    getsockname getpeername getsockopt setsockopt listen accept accept4
    epoll_ctl epoll_wait epoll_pwait epoll_pwait2 poll ppoll select pselect6
    brk mmap mremap munmap mprotect madvise futex sched_yield getrandom getpid gettid
    clock_gettime clock_nanosleep gettimeofday restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack exit exit_group
""".split()  # noqa: SIM905


class CannotConfine(Exception):
    pass


def confine() -> list[str]:
    """Returns the mechanisms now in force. Import all that is needed first: no file opens after."""
    os.environ.clear()
    if sys.platform != "linux":
        return []
    if len(os.listdir("/proc/self/task")) != 1 or threading.active_count() != 1:
        raise CannotConfine("a thread is running, and it would escape the confinement")
    try:
        import pyseccomp
    except RuntimeError as error:
        raise CannotConfine("libseccomp is missing; install the libseccomp2 package") from error
    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    for name in _SYSTEM_CALLS:
        if pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(pyseccomp.ALLOW, name)
    # With an address, a datagram socket that the process inherited could reach anything.
    rules.add_rule(pyseccomp.ALLOW, "sendto", pyseccomp.Arg(4, pyseccomp.EQ, 0))
    rules.add_rule(pyseccomp.ALLOW, "ioctl", pyseccomp.Arg(1, pyseccomp.EQ, termios.FIONBIO))
    rules.set_attr(pyseccomp.Attr.CTL_TSYNC, 1)
    # The filter alone keeps the promise; Landlock is a second wall where the kernel has it.
    mechanisms = ["landlock"] if _deny_all_files() else []
    try:
        rules.load()
    except OSError as error:
        raise CannotConfine(f"the kernel refused the seccomp filter: {error.strerror}") from error
    return [*mechanisms, "seccomp"]


def _deny_all_files() -> bool:
    from landlock import LandlockError, Ruleset

    try:
        Ruleset().apply()
    except LandlockError:
        return False
    return True
