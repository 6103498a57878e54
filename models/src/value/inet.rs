//! PostgreSQL's network addresses.

use std::cmp::Ordering;
use std::fmt;
use std::net::IpAddr;

use crate::error::Failure;

/// An address, and how many of its first bits name the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inet {
    /// Of version 4 or 6.
    pub address: IpAddr,
    /// The number after the slash.
    pub prefix: u8,
    /// Whether it is a `cidr`, which always prints its prefix length.
    pub is_network: bool,
}

impl Inet {
    /// Reads a whole address. The server also takes short forms such as `10.1/16`, which are refused.
    pub fn parse(text: &str, is_network: bool) -> Result<Inet, Failure> {
        let name = if is_network { "cidr" } else { "inet" };
        let invalid =
            || Failure::sql("22P02", format!("invalid input syntax for type {name}: \"{text}\""));
        let unknown = || Failure::unmodelled(format!("the address '{text}'"));
        let (host, prefix) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let is_foreign = |letter: char| !letter.is_ascii_hexdigit() && !".:/xX".contains(letter);
        let is_too_large = |part: &str| part.parse::<u32>().is_ok_and(|number| number > 255);
        if host.is_empty() || text.contains(is_foreign) || host.split('.').any(is_too_large) {
            return Err(invalid());
        }
        let address: IpAddr = host.parse().map_err(|_| unknown())?;
        let mut inet = Inet { address, prefix: 0, is_network };
        inet.prefix = match prefix {
            None => inet.width(),
            Some(digits) if digits.len() > 1 && digits.starts_with('0') => return Err(unknown()),
            Some(digits) => {
                digits.parse().ok().filter(|n| *n <= inet.width()).ok_or_else(invalid)?
            }
        };
        // The server prints the last 32 bits of such an address as one of version 4.
        if address.is_ipv6() && (2..1 << 32).contains(&inet.leading(128)) {
            return Err(unknown());
        }
        if is_network && inet.leading(inet.prefix) != inet.leading(128) {
            return Err(Failure::sql("22P02", format!("invalid cidr value: \"{text}\"")));
        }
        Ok(inet)
    }

    fn width(self) -> u8 {
        if self.address.is_ipv4() { 32 } else { 128 }
    }

    /// The first so many bits, at the top of the number.
    fn leading(self, count: u8) -> u128 {
        let bits = match self.address {
            IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
            IpAddr::V6(address) => address.to_bits(),
        };
        bits & !u128::MAX.checked_shr(count.into()).unwrap_or(0)
    }

    /// `>>=`: whether the other lies in this one's network.
    pub fn contains(self, other: Inet) -> bool {
        self.width() == other.width()
            && self.prefix <= other.prefix
            && self.leading(self.prefix) == other.leading(self.prefix)
    }

    /// Source: `network_cmp_internal`.
    pub fn compare(self, other: Inet) -> Ordering {
        let shared = self.prefix.min(other.prefix);
        let key = |it: Inet| (it.width(), it.leading(shared), it.prefix, it.leading(128));
        key(self).cmp(&key(other))
    }
}

impl fmt::Display for Inet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_network || self.prefix < self.width() {
            write!(f, "{}/{}", self.address, self.prefix)
        } else {
            self.address.fmt(f)
        }
    }
}
