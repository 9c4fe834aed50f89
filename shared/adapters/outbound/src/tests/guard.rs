//! Which addresses pass. Nothing here opens a connection.

use crate::{BlockedAddress, EntryError, Guard, resolver};

fn listing(entries: &[&str]) -> Result<Guard, EntryError> {
    Guard::allowing(&entries.iter().map(ToString::to_string).collect::<Vec<_>>())
}

fn passes(guard: &Guard, host: &str, address: &str) -> bool {
    guard.check(host, address.parse().unwrap()).is_ok()
}

#[track_caller]
fn check(addresses: &str, by_default: bool, when_opened: bool) {
    let strict = listing(&[]).unwrap();
    let opened = [
        Guard::development(),
        listing(&["0.0.0.0/0", "::/0"]).unwrap(),
        listing(&["host"]).unwrap(),
    ];
    for address in addresses.split_whitespace() {
        assert_eq!(passes(&strict, "host", address), by_default, "{address}");
        for guard in &opened {
            assert_eq!(passes(guard, "host", address), when_opened, "{address} under {guard:?}");
        }
    }
}

#[test]
fn public_addresses_always_pass() {
    check("1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255", true, true);
    check("172.32.0.0 169.253.255.255 169.255.0.0 223.255.255.255 2600::1", true, true);
    check("::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::", true, true);
}

#[test]
fn internal_addresses_pass_only_when_opened() {
    check("127.0.0.1 127.255.255.254 ::1 0.0.0.0 0.1.2.3 ::", false, true);
    check("10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.0 100.127.255.255", false, true);
    check(
        "198.18.0.1 192.0.2.1 240.0.0.1 fc00::1 fdff::1 fec0::1 2001::1 2001:db8::1",
        false,
        true,
    );
    check("::ffff:127.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1", false, true);
    check("2002:7f00:1:: 2002:c0a8:101::5 64:ff9b:1::11.0.0.1", false, true);
}

#[test]
fn link_local_metadata_and_multicast_never_pass() {
    check("169.254.0.0 169.254.169.254 169.254.170.2 fe80::1 febf::1", false, false);
    check("fd00:ec2::254 fd20:ce::254 100.100.100.200 168.63.129.16 192.0.0.192", false, false);
    check("224.0.0.1 239.255.255.255 255.255.255.255 ff02::1", false, false);
    check("::ffff:169.254.169.254 ::169.254.169.254 2002:a9fe:a9fe::", false, false);
    check("64:ff9b::169.254.169.254 64:ff9b:1::169.254.169.254", false, false);
}

#[test]
fn a_list_opens_only_what_it_names() {
    let guard = listing(&["10.1.0.0/16", " 192.168.0.7 ", "[::1]", "ERP.internal.", ""]).unwrap();
    for (host, address, want) in [
        ("a", "10.1.255.255", true),
        ("a", "::ffff:10.1.0.1", true),
        ("a", "10.2.0.0", false),
        ("a", "192.168.0.7", true),
        ("a", "192.168.0.8", false),
        ("a", "::1", true),
        ("a", "127.0.0.1", false),
        ("erp.internal", "10.9.9.9", true),
        ("erp.internal.", "10.9.9.9", true),
        ("x.erp.internal", "10.9.9.9", false),
    ] {
        assert_eq!(passes(&guard, host, address), want, "{host} at {address}");
    }
}

#[test]
fn useless_entries_are_refused() {
    for entry in ["http://erp", "erp:8080", "*.internal", ".internal", "10.0.0.0/33", "10.1", "a b"]
    {
        assert_eq!(listing(&[entry]).unwrap_err(), EntryError::Malformed(entry.into()));
    }
    for entry in ["169.254.169.254", "fe80::/10"] {
        assert!(matches!(listing(&[entry]), Err(EntryError::Forbidden { .. })), "{entry}");
    }
}

#[test]
fn only_the_allowed_answers_of_dns_are_dialled() {
    let [public, private] = ["11.0.0.1:0", "10.0.0.1:0"].map(|address| address.parse().unwrap());
    let allowed = |found: &[_]| resolver::allowed(&Guard::default(), "a", found.iter().copied());
    assert_eq!(allowed(&[private, public]), Ok(vec![public]));
    assert!(matches!(allowed(&[private]), Err(BlockedAddress::NotListed { kind: "private", .. })));
}
