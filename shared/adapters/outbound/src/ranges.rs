//! What kind of place an IP address is.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Public,
    /// Reachable in development, or if the operator lists it.
    Internal(&'static str),
    /// Never reachable.
    Forbidden(&'static str),
}

const METADATA: Class = Class::Forbidden("cloud metadata");
const LINK_LOCAL: Class = Class::Forbidden("link-local");
const MULTICAST: Class = Class::Forbidden("multicast or broadcast");
const LOOPBACK: Class = Class::Internal("loopback");
const PRIVATE: Class = Class::Internal("private");
const RESERVED: Class = Class::Internal("reserved");

/// The first row that matches decides.
const TABLE: [(&str, Class); 35] = [
    ("100.100.100.200/32", METADATA), // Alibaba
    ("168.63.129.16/32", METADATA),   // Azure
    ("192.0.0.192/32", METADATA),     // Oracle
    ("fd00:c1::/32", METADATA),       // Oracle
    ("fd00:ec2::/32", METADATA),      // AWS
    ("fd20:ce::254/128", METADATA),   // Google
    ("169.254.0.0/16", LINK_LOCAL),
    ("fe80::/10", LINK_LOCAL),
    ("224.0.0.0/4", MULTICAST),
    ("255.255.255.255/32", MULTICAST),
    ("ff00::/8", MULTICAST),
    ("127.0.0.0/8", LOOPBACK),
    ("::1/128", LOOPBACK),
    // Dialling the unspecified address reaches this machine.
    ("0.0.0.0/32", LOOPBACK),
    ("::/128", LOOPBACK),
    ("10.0.0.0/8", PRIVATE),
    ("100.64.0.0/10", PRIVATE),
    ("172.16.0.0/12", PRIVATE),
    ("192.168.0.0/16", PRIVATE),
    ("fc00::/7", PRIVATE),
    ("fec0::/10", PRIVATE),
    ("0.0.0.0/8", RESERVED),
    ("192.0.0.0/24", RESERVED),
    ("192.0.2.0/24", RESERVED),
    ("192.88.99.0/24", RESERVED),
    ("198.18.0.0/15", RESERVED),
    ("198.51.100.0/24", RESERVED),
    ("203.0.113.0/24", RESERVED),
    ("240.0.0.0/4", RESERVED),
    ("2001::/23", RESERVED), // Teredo and other protocol assignments
    ("2001:db8::/32", RESERVED),
    ("3fff::/20", RESERVED),
    ("0.0.0.0/0", Class::Public),
    ("2000::/3", Class::Public),
    ("::/0", RESERVED),
];

static RANGES: LazyLock<[(IpNet, Class); TABLE.len()]> = LazyLock::new(|| {
    TABLE.map(|(range, class)| (range.parse().expect("the table holds valid ranges"), class))
});

pub(crate) fn classify(address: IpAddr) -> Class {
    let of = |address: IpAddr| {
        let row = RANGES.iter().find(|(range, _)| range.contains(&address));
        row.map_or(RESERVED, |(_, class)| *class)
    };
    // A local NAT64 prefix is internal in itself, and may also lead to what is forbidden.
    if let IpAddr::V6(v6) = address
        && let [0x64, 0xff9b, 1, _, _, _, high, low] = v6.segments()
        && let forbidden @ Class::Forbidden(_) = of(ipv4(high, low))
    {
        return forbidden;
    }
    of(destination(address))
}

/// The IPv4 address that an IPv6 one stands for, or else the address itself.
pub(crate) fn destination(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => address,
        // In order: compatible and mapped, translated, NAT64, 6to4.
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => ipv4(high, low),
        _ => address,
    }
}

fn ipv4(high: u16, low: u16) -> IpAddr {
    Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
}
