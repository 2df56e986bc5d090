"""Classifies IP addresses as public, private or never allowed.

The tables are explicit because `ipaddress.is_global` passes multicast, and the NAT64 and 6to4 forms of
private addresses.
"""

from enum import Enum
from ipaddress import IPv6Address, ip_network

from ..names import Address


class AddressKind(Enum):
    PUBLIC = "public"
    PRIVATE = "private"  # only for a host that the policy lists as private
    NEVER = "never"


_NEVER = (
    "0.0.0.0/8",  # the kernel reads 0.0.0.0 as this machine
    "169.254.0.0/16",  # link-local, where most clouds serve credentials
    "100.100.100.200/32",  # Alibaba Cloud's metadata
    "168.63.129.16/32",  # Azure's platform endpoint
    "192.0.0.0/24",  # protocol assignments, Oracle Cloud's metadata among them
    "192.88.99.0/24",  # 6to4 relays
    "224.0.0.0/3",  # multicast, reserved and broadcast
    "fd00:ec2::/32",  # AWS's metadata
    "fd20:ce::254/128",  # Google Cloud's metadata
    "2001::/23",  # protocol assignments, Teredo among them
    "2002::/16",  # 6to4
)
_PRIVATE = (
    "10.0.0.0/8",
    "100.64.0.0/10",  # carrier NAT and overlay VPNs
    "127.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "198.18.0.0/15",  # benchmarking; some VPN clients hand these out
    "192.0.2.0/24",  # this and the next four are for documentation, and so are never routed publicly
    "198.51.100.0/24",
    "203.0.113.0/24",
    "2001:db8::/32",
    "3fff::/20",
    "::1/128",
    "fc00::/7",
)
_PUBLIC = ("0.0.0.0/0", "2000::/3")

# The first match decides. The rest of IPv6 (link-local, multicast, unassigned) matches nothing.
_TABLE = [
    (ip_network(network), kind)
    for networks, kind in (
        (_NEVER, AddressKind.NEVER),
        (_PRIVATE, AddressKind.PRIVATE),
        (_PUBLIC, AddressKind.PUBLIC),
    )
    for network in networks
]
_CARRY_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))


def unwrap(address: Address) -> Address:
    """Returns the IPv4 address inside a mapped or NAT64 one, and any other address unchanged."""
    if isinstance(address, IPv6Address) and any(address in network for network in _CARRY_IPV4):
        return ip_network(address.packed[-4:]).network_address
    return address


def classify(address: Address) -> AddressKind:
    address = unwrap(address)
    return next((kind for network, kind in _TABLE if address in network), AddressKind.NEVER)
