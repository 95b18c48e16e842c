"""The address and ports at which the coordinator listens. Finding them contacts no other host."""

import ipaddress
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from hepmill.config.site import AUTO_ADDRESS, LOOPBACK_ADDRESS, PoolConfig, Site
from hepmill.errors import InputError, suggest_name

ROUTING_TABLE = Path("/proc/net/route")
DEFAULT_ROUTE_DESTINATION = "00000000"
MAX_PORT_CANDIDATES = 100


def select_coordinator_address(site: Site, pool: PoolConfig) -> str:
    """Return the IPv4 address of this host to which the workers of `site`'s `pool` connect."""
    if pool.is_local:
        if site.address and site.address.startswith("127."):
            return site.address
        return LOOPBACK_ADDRESS
    interface_addresses = {
        name: address.address
        for name, addresses in psutil.net_if_addrs().items()
        for address in reversed(addresses)  # an interface stands for its first address
        if address.family == socket.AF_INET
    }
    if not site.address or site.address == AUTO_ADDRESS:
        return _select_external_address(site, interface_addresses)
    with suppress(ValueError):
        address = str(ipaddress.IPv4Address(interface_addresses.get(site.address, site.address)))
        if _can_bind(address):
            return address
    raise InputError(
        f"{site.format_key('address')}: {site.address!r} is not an address or interface of "
        f"{socket.gethostname()}, so no worker could reach the coordinator there. "
        f"{suggest_name(site.address, [*interface_addresses, *interface_addresses.values()])}"
    )


def _select_external_address(site: Site, interface_addresses: Mapping[str, str]) -> str:
    """Prefer the host name's address, unless loopback as on Debian, then the default route's."""
    candidates: list[str] = []
    with suppress(OSError):
        _, _, candidates = socket.gethostbyname_ex(socket.gethostname())
    active_interfaces = [name for name, state in psutil.net_if_stats().items() if state.isup]
    for name in [*_list_default_route_interfaces(), *active_interfaces]:
        if name in interface_addresses:
            candidates.append(interface_addresses[name])
    for address in map(ipaddress.IPv4Address, candidates):
        if not (address.is_loopback or address.is_link_local) and _can_bind(str(address)):
            return str(address)
    raise InputError(
        f"{site.format_key('address')}: {AUTO_ADDRESS!r} finds only loopback and link-local "
        f"addresses on {socket.gethostname()}. Set the address that the nodes can reach; if they "
        f'all are this machine, set address = "{LOOPBACK_ADDRESS}".'
    )


def _list_default_route_interfaces() -> list[str]:
    try:
        routes = map(str.split, ROUTING_TABLE.read_text(encoding="utf-8").splitlines())
    except OSError:
        return []
    return [name for name, destination, *_ in routes if destination == DEFAULT_ROUTE_DESTINATION]


def _can_bind(address: str, port: int = 0) -> bool:
    with socket.socket() as test_socket, suppress(OSError):
        test_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as the listeners do
        test_socket.bind((address, port))
        return True
    return False


def find_free_ports(site: Site, address: str) -> range:
    """Return the longest range of free `site.ports` at `address`, up to `MAX_PORT_CANDIDATES`.

    A listener picks from the range, since another process may take any one port in the meantime.
    """
    lowest_port, highest_port = site.ports
    longest_range = range(0)
    range_start = lowest_port
    for port in range(lowest_port, highest_port + 1):
        if not _can_bind(address, port):
            range_start = port + 1
        longest_range = max(longest_range, range(range_start, port + 1), key=len)
        if len(longest_range) == MAX_PORT_CANDIDATES:
            break
    if not longest_range:
        raise InputError(
            f"{site.format_key('ports')}: all ports from {lowest_port} to {highest_port} are in "
            f"use at {address}. Widen the range: each pool needs one port, or two with "
            "`shared_filesystem = false`."
        )
    return longest_range
