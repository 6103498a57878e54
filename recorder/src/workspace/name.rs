//! The name of a scratch schema: `simdb_`, ten random hex digits, and six that are computed from those.
//!
//! The six are a seal. A schema that someone else named in this style has one chance in 16 million of
//! passing for simdb's. A mark inside the schema would come too late for a run that is killed between
//! creating the one and the other.

const PREFIX: &str = "simdb_";
const SEAL_BITS: u32 = 24;

/// A new name, whose seal also depends on `server`.
pub fn draw(server: &str) -> String {
    sealed(fastrand::u64(..) >> SEAL_BITS, server)
}

/// The number in a name that has the form of a scratch schema's.
pub fn number(name: &str) -> Option<u64> {
    let number = u64::from_str_radix(name.strip_prefix(PREFIX)?, 16).ok()?;
    (name == format!("{PREFIX}{number:016x}")).then_some(number)
}

pub fn is_sealed(name: &str, server: &str) -> bool {
    number(name).is_some_and(|number| sealed(number >> SEAL_BITS, server) == name)
}

/// Later releases must recognize these names, so the hash is one that is fixed for good: FNV-1a.
fn sealed(random: u64, server: &str) -> String {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = server.bytes().chain(random.to_be_bytes()).fold(0xcbf2_9ce4_8422_2325, mix);
    format!("{PREFIX}{random:010x}{:06x}", (hash ^ hash >> 32) % (1 << SEAL_BITS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_was_drawn_for_this_server_is_sealed() {
        let name = sealed(0x12_3456_789a, "7");
        assert!(is_sealed(&name, "7") && is_sealed(&draw(""), ""));
        assert!(!is_sealed(&name, "8") && !is_sealed(&name.to_uppercase(), "7"));
        assert!(!is_sealed("simdb_0123456789abcdef", ""));
        assert_eq!(number("simdb_0123456789abcdef"), Some(0x0123_4567_89ab_cdef));
        assert_eq!([number("simdb_notes"), number("simdb_+123456789abcdef")], [None, None]);
    }
}
