"""How the ranks of a torch job find each other: the launcher's variables, and gloo's interface.

Gloo listens on the address of the host's own name, and on loopback if that name has none. Debian
gives the name the address 127.0.1.1, where no other host can connect. Such a rank is told to listen
on the interface that leads to another host of the job.
"""

from __future__ import annotations

import contextlib
import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from typing import Any

from ringfold._core import network_interfaces
from ringfold.errors import InputError

_INTERFACE = "GLOO_SOCKET_IFNAME"
_LAST_PORT, _MOST_RANKS = 2**16 - 1, 2**31 - 1


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise InputError(
            f"there is no process group, and {name} is not set; start the job with torchrun"
        )
    return os.environ[name]


def _number(name: str, least: int, most: int) -> int:
    text = _variable(name)
    with contextlib.suppress(ValueError):
        if least <= int(text) <= most:
            return int(text)
    raise InputError(f"{name} is {text!r}; it must be a whole number from {least} to {most}")


def check_variables() -> None:
    """Refuses an environment from which torch could not make a process group."""
    _variable("RANK")
    size = _number("WORLD_SIZE", 1, _MOST_RANKS)
    _number("RANK", 0, size - 1)
    master = _variable("MASTER_ADDR")
    # A name is not looked up, since it may appear only once its host has started.
    if not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", master):
        try:
            ipaddress.IPv6Address(master)
        except ValueError:
            raise InputError(
                f"MASTER_ADDR is {master!r}; it must be a host's name or address, with no port"
            ) from None
    # Port 0 is any free one, which no second rank could find.
    _number("MASTER_PORT", min(size - 1, 1), _LAST_PORT)


def _addresses(host: str) -> list[tuple[socket.AddressFamily, Any]]:
    try:
        found = socket.getaddrinfo(host, _LAST_PORT, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError):
        return []
    return [(family, address) for family, _, _, _, address in found]


def _routes(host: str) -> Iterator[tuple[str, str]]:
    """The address that this host would send from, and that of `host`, for each that it can reach."""
    for family, address in _addresses(host):
        # Connecting a datagram socket only looks up the route, and sends nothing.
        with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(address)
            yield probe.getsockname()[0], address[0]


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _toward(host: str) -> str:
    """This host's address on the way to `host`; empty if that is this host, or is out of reach."""
    source, target = next(_routes(host), ("", ""))
    return "" if source == target or _is_loopback(target) else source


def _listens_on_loopback() -> bool:
    """Whether gloo would. It takes the first address of the host's name that it can bind to."""
    for family, address in _addresses(socket.gethostname()):
        with contextlib.suppress(OSError), socket.socket(family) as probe:
            probe.bind((address[0], 0))
            return _is_loopback(address[0])
    return True


def choose_interface(store: Any, rank: int, size: int) -> None:
    """Sets `GLOO_SOCKET_IFNAME`, if it is unset and the other hosts could not reach this one.

    Every rank calls this. The master's host may know itself only as loopback, so the other hosts
    put their addresses into torch's `store`. A job on one host stays on loopback.
    """
    own = _toward(os.environ.get("MASTER_ADDR", "localhost"))
    store.set(f"ringfold/address/{rank}", own)
    interfaces = network_interfaces()
    if chosen := os.environ.get(_INTERFACE):
        names = sorted({name for name, _ in interfaces})
        # The list leaves out an interface that has only a link-local address.
        known = {*names, *(name for _, name in socket.if_nameindex())}
        if not set(chosen.rstrip(",").split(",")) <= known:
            raise InputError(f"{_INTERFACE} is {chosen!r}, and this host has {', '.join(names)}")
    elif _listens_on_loopback():
        others = (store.get(f"ringfold/address/{other}").decode() for other in range(size))
        own = own or next(filter(None, map(_toward, filter(None, others))), "")
        if name := next((name for name, address in interfaces if address == own), None):
            os.environ[_INTERFACE] = name
