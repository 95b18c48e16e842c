"""The coordinator's choice of address and ports."""

import socket
from types import SimpleNamespace

import pytest

from hepmill.config.site import LOOPBACK_ADDRESS, PoolConfig, Site
from hepmill.errors import InputError
from hepmill.execution.pools import network

INTERFACES = {"lo": LOOPBACK_ADDRESS, "bmc": "169.254.3.1", "ib0": "10.1.0.5", "eth0": "192.0.2.5"}


@pytest.fixture
def address_selector(monkeypatch, tmp_path):
    """A function that selects the address of a SLURM pool on a simulated host."""

    def select_address(host_address, interface_names, default_route="none", address=None):
        interfaces = {
            name: [SimpleNamespace(family=socket.AF_INET, address=INTERFACES[name])]
            for name in interface_names
        }
        states = dict.fromkeys(interfaces, SimpleNamespace(isup=True))
        local_addresses = {"127.0.1.1", *map(INTERFACES.get, interface_names)}
        (tmp_path / "route").write_text(f"Iface\tDestination\n{default_route}\t00000000\t0\n")
        monkeypatch.setattr(network, "ROUTING_TABLE", tmp_path / "route")
        monkeypatch.setattr(network, "_can_bind", local_addresses.__contains__)
        monkeypatch.setattr("psutil.net_if_addrs", lambda: interfaces)
        monkeypatch.setattr("psutil.net_if_stats", lambda: states)
        monkeypatch.setattr("socket.gethostbyname_ex", lambda name: (name, [], [host_address]))
        site = Site(scheduler="slurm", address=address)
        return network.select_coordinator_address(site, PoolConfig(scheduler="slurm"))

    return select_address


@pytest.mark.fault(24)
def test_local_pool_default_address_is_loopback():
    site = Site(scheduler="local")
    assert network.select_coordinator_address(site, PoolConfig(scheduler="local")) == "127.0.0.1"


@pytest.mark.parametrize(
    ("host_address", "default_route", "expected"),
    [
        ("10.1.0.5", "eth0", "10.1.0.5"),
        ("127.0.1.1", "eth0", "192.0.2.5"),
        ("198.51.100.1", "eth0", "192.0.2.5"),
        ("127.0.1.1", "none", "10.1.0.5"),
    ],
)
def test_auto_address_is_external(address_selector, host_address, default_route, expected):
    assert address_selector(host_address, INTERFACES, default_route) == expected


def test_auto_address_without_external_interface_is_rejected(address_selector):
    with pytest.raises(InputError, match=r'address = "127\.0\.0\.1"'):
        address_selector("127.0.1.1", ["lo", "bmc"])
    assert address_selector("127.0.1.1", ["lo", "bmc"], address="lo") == LOOPBACK_ADDRESS


def test_free_ports_include_highest_and_exclude_bound():
    wide_site = Site(scheduler="local", ports=[21000, 22000])
    lowest_port = network.find_free_ports(wide_site, LOOPBACK_ADDRESS).start
    highest_port = lowest_port + 1
    site = Site(scheduler="local", ports=[lowest_port, highest_port])
    with socket.create_server((LOOPBACK_ADDRESS, lowest_port)):
        assert list(network.find_free_ports(site, LOOPBACK_ADDRESS)) == [highest_port]
        with (
            socket.create_server((LOOPBACK_ADDRESS, highest_port)),
            pytest.raises(InputError, match="ports"),
        ):
            network.find_free_ports(site, LOOPBACK_ADDRESS)
