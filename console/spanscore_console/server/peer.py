"""Asks the system whose program is at the other end of a loopback connection. Any account may open one."""

import os
import struct
import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

Address = tuple[str, int]

IS_OWNER = "is_owner"
"""The key, in a request's state, of the function that answers this for its connection."""

_READINGS = 3  # the table changes while it is read, and a row may be passed over


def is_own_account(client: Address, server: Address) -> bool:
    """Whether the client runs as this process does, or as root, who could read the store anyway."""
    if sys.platform == "linux":
        return _linux_account(client, server) in (os.geteuid(), 0)
    return is_own_process(client, server)


def is_own_process(client: Address, server: Address) -> bool:
    """Other systems list sockets by process."""
    import psutil

    me, wanted = psutil.Process().username(), (client, server)
    for process in psutil.process_iter(["username"]):
        with suppress(psutil.Error):
            if process.info["username"] == me and any(
                tuple((end.ip.removeprefix("::ffff:"), end.port) for end in (one.laddr, one.raddr) if end) == wanted
                for one in process.net_connections("tcp")
            ):
                return True
    return False


def _linux_account(client: Address, server: Address) -> int | None:
    places = [("tcp6", "")] if ":" in client[0] else [("tcp", ""), ("tcp6", "::ffff:")]  # Java's are all IPv6
    for table, prefix in places * _READINGS:
        ends = " ".join(_as_listed(prefix + host, port) for host, port in (client, server))
        with suppress(FileNotFoundError):
            for rest in Path("/proc/net", table).read_text().split(f": {ends} ")[1:]:
                _state, _queues, _timer, _resent, account, _timeout, inode = rest.split(maxsplit=7)[:7]
                if inode != "0":  # a socket that its program has closed is listed as root's
                    return int(account)
    return None


def _as_listed(host: str, port: int) -> str:
    words = struct.iter_unpack("=I", ip_address(host).packed)
    return "".join(f"{word:08X}" for (word,) in words) + f":{port:04X}"
