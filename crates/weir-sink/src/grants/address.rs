//! Which hosts and networks a grant covers.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::LazyLock;

use ipnet::IpNet;
use weir_core::{Error, Result};

/// Networks that are not on the internet, and those that tunnel to an IPv4 address which may not be.
const NOT_PUBLIC: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 \
    172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 \
    203.0.113.0/24 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";

/// Written `public`, `example.com`, `*.example.com`, `10.0.0.7` or `10.0.0.0/8`, perhaps with `:PORT`.
#[derive(Debug, Clone, PartialEq)]
pub struct AddressRule {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq)]
enum Hosts {
    Public,
    /// Only at its public addresses: whoever controls a name could point it inside.
    Named(String),
    Network(IpNet),
}

impl FromStr for AddressRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let hosts = |text: &str| {
            let name = text.strip_prefix("*.").unwrap_or(text);
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
            match literal(text).map(IpNet::from).or(text.trim_matches(['[', ']']).parse().ok()) {
                Some(network) => Some(Hosts::Network(network)),
                None if text == "public" => Some(Hosts::Public),
                None => is_name.then(|| Hosts::Named(text.to_ascii_lowercase())),
            }
        };
        let with_port = || {
            let (text, port) = text.rsplit_once(':')?;
            Some(Self { hosts: hosts(text)?, port: Some(port.parse().ok()?) })
        };
        hosts(text).map(|hosts| Self { hosts, port: None }).or_else(with_port).ok_or_else(|| {
            Error::invalid("write `public`, a host name, an IP address or a network, perhaps with :PORT")
        })
    }
}

impl AddressRule {
    pub(super) fn could_admit(&self, host: &str, port: u16) -> bool {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        self.port.is_none_or(|granted| granted == port)
            && match &self.hosts {
                Hosts::Named(name) => name.strip_prefix('*').map_or(*name == host, |ending| host.ends_with(ending)),
                Hosts::Public | Hosts::Network(_) => true,
            }
    }

    /// `address` is one that `host` resolved to.
    pub(super) fn admits(&self, host: &str, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        self.could_admit(host, address.port())
            && match &self.hosts {
                Hosts::Network(network) => network.contains(&ip),
                Hosts::Public | Hosts::Named(_) => is_public(ip),
            }
    }
}

pub(super) fn literal(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_public(ip: IpAddr) -> bool {
    static NETWORKS: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| NOT_PUBLIC.split_whitespace().flat_map(str::parse).collect());
    !NETWORKS.iter().any(|network| network.contains(&ip))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(rule: &str, host: &str, address: &str) -> bool {
        rule.parse::<AddressRule>().unwrap().admits(host, address.parse().unwrap())
    }

    #[test]
    fn public_leaves_out_every_inner_address() {
        assert!(NOT_PUBLIC.split_whitespace().all(|network| network.parse::<IpNet>().is_ok()));
        let inner = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.1.1 100.64.0.1 255.255.255.255 [::1] [::] \
            [fe80::1] [fd00::1] [ff02::1] [::ffff:10.0.0.1] [::10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::]";
        for ip in inner.split_whitespace() {
            assert!(!admits("public", "a.example", &format!("{ip}:443")), "{ip}");
        }
        for ip in ["11.0.0.1", "172.32.0.1", "[2a00::1]", "[::ffff:11.0.0.1]"] {
            assert!(admits("public", "a.example", &format!("{ip}:443")), "{ip}");
        }
    }

    #[test]
    fn a_name_covers_only_its_public_addresses() {
        assert!(admits("a.example", "A.example.", "11.0.0.1:443"));
        assert!(!admits("a.example", "a.example", "10.0.0.1:443"));
        assert!(!admits("a.example", "ba.example", "11.0.0.1:443"));
        assert!(admits("*.a.example:443", "x.a.example", "11.0.0.1:443"));
        assert!(!admits("*.a.example:443", "xa.example", "11.0.0.1:443"));
        assert!(!admits("*.a.example:443", "x.a.example", "11.0.0.1:80"));
    }

    #[test]
    fn a_network_covers_any_name_inside_it() {
        assert!(admits("10.0.0.0/8:25", "mail", "10.9.9.9:25"));
        assert!(!admits("10.0.0.0/8:25", "mail", "10.9.9.9:22"));
        assert!(admits("fd00::1", "db", "[fd00::1]:5432"));
        assert!(admits("[fd00::/8]:5432", "db", "[fd00::7]:5432"));
        assert!(["", "*", "https://a.example", "10.0.0.0/40"].iter().all(|it| it.parse::<AddressRule>().is_err()));
    }
}
