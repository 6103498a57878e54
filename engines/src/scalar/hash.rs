//! Digests, and the uuids that stand in for random ones.

use md5::{Digest, Md5};
use sha2::{Sha224, Sha256, Sha384, Sha512};
use simdb_models::value::Value;

pub(super) fn md5(bytes: &[u8]) -> String {
    format!("{:032x}", u128::from_be_bytes(Md5::digest(bytes).into()))
}

pub(super) fn sha2(bytes: &[u8], bits: u16) -> Vec<u8> {
    match bits {
        224 => Sha224::digest(bytes).to_vec(),
        256 => Sha256::digest(bytes).to_vec(),
        384 => Sha384::digest(bytes).to_vec(),
        _ => Sha512::digest(bytes).to_vec(),
    }
}

/// A version 4 uuid. Different seeds give different ones, in no useful order, as random ones have.
pub fn uuid(seed: u64) -> String {
    // Multiplying by an odd number permutes the seeds, and all 64 bits of the product are kept.
    let mixed = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (first, second, last) = (mixed >> 32, mixed >> 16 & 0xffff, mixed & 0xffff);
    format!("{first:08x}-{second:04x}-4000-8000-{last:012x}")
}

/// Which hash partition a key goes to, if it is a whole number, text or a uuid. Source: PostgreSQL,
/// `compute_partition_hash_value`, `hashint8extended`.
pub(crate) fn hash_remainder(key: &Value, is_uuid: bool, modulus: u32) -> Option<u32> {
    const SEED: i64 = 0x7a5b_2236_7996_dcfd;
    const COMBINED: u64 = 0x49a0_f4dd_15e5_a8e3;
    let hash = match key {
        Value::Null => return Some(0),
        // Folded so that a number has one hash in every width.
        &Value::Int(number) => {
            let high = (if number < 0 { !number } else { number }) >> 32;
            lookup3(&((number ^ high) as u32).to_le_bytes(), SEED)
        }
        Value::Text(text) if is_uuid => {
            lookup3(&u128::from_str_radix(&text.replace('-', ""), 16).ok()?.to_be_bytes(), SEED)
        }
        Value::Text(text) => hashtext(text, SEED),
        _ => return None,
    };
    Some(((hash as u64).wrapping_add(COMBINED) % u64::from(modulus)) as u32)
}

pub(super) fn hashtext(text: &str, seed: i64) -> i64 {
    lookup3(text.as_bytes(), seed)
}

/// Bob Jenkins's lookup3, as on a little-endian machine. Its lower half, with the seed 0, is
/// `hashtext`. Source: PostgreSQL, `hash_bytes_extended`.
fn lookup3(bytes: &[u8], seed: i64) -> i64 {
    let mut state = [0x9e37_79b9_u32.wrapping_add(bytes.len() as u32).wrapping_add(3_923_095); 3];
    let add = |state: &mut [u32; 3], block: &[u8; 12]| {
        for (word, bytes) in state.iter_mut().zip(block.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(*bytes));
        }
    };
    let (blocks, rest) = bytes.as_chunks();
    let mut seed_block = [0; 12];
    seed_block[..8].copy_from_slice(&seed.rotate_left(32).to_le_bytes());
    for block in (seed != 0).then_some(&seed_block).into_iter().chain(blocks) {
        add(&mut state, block);
        for (round, rotation) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
            let [a, b, c] = [round % 3, (round + 1) % 3, (round + 2) % 3];
            state[a] = state[a].wrapping_sub(state[c]) ^ state[c].rotate_left(rotation);
            state[c] = state[c].wrapping_add(state[b]);
        }
    }
    // The lowest byte of the last word stays empty.
    let mut last = [0; 12];
    for (position, byte) in rest.iter().enumerate() {
        last[position + usize::from(position >= 8)] = *byte;
    }
    add(&mut state, &last);
    for (round, rotation) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let [b, c] = [(round + 1) % 3, (round + 2) % 3];
        state[c] = (state[c] ^ state[b]).wrapping_sub(state[b].rotate_left(rotation));
    }
    (u64::from(state[1]) << 32 | u64::from(state[2])) as i64
}
