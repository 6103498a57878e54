//! MySQL's packets: a length, a number in their sequence, and a payload.

use std::borrow::Cow;

use mysql_common::io::ParseBuf;

/// A payload of this length goes on in the next packet.
const FULL: usize = 0xff_ffff;
const HEADER: usize = 4;

/// The first byte of a reply, or of a cell.
pub const OK: u8 = 0x00;
pub const NULL: u8 = 0xfb;
pub const END: u8 = 0xfe;
pub const ERROR: u8 = 0xff;

/// The length of the packets that carry one payload.
pub fn measure(bytes: &[u8]) -> Option<usize> {
    let mut end = 0;
    loop {
        let length = ParseBuf(bytes.get(end..)?).checked_eat_u24_le()? as usize;
        end += HEADER + length;
        if length < FULL {
            return (end <= bytes.len()).then_some(end);
        }
    }
}

/// The sequence number and the payload of what [`measure`] has measured.
pub fn open(packets: &[u8]) -> (u8, Cow<'_, [u8]>) {
    if packets.len() < HEADER + FULL {
        return (packets[3], packets[HEADER..].into());
    }
    let parts: Vec<_> = packets.chunks(HEADER + FULL).map(|packet| &packet[HEADER..]).collect();
    (packets[3], parts.concat().into())
}

/// One short packet.
pub fn framed(sequence: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes()[..3], &[sequence], payload].concat()
}

/// Whether it ends a list. A row can start with the same byte, but only one that fills a packet.
pub fn is_end(payload: &[u8]) -> bool {
    payload.first() == Some(&END) && payload.len() < FULL
}

/// Up to a zero byte, or else to the end.
pub fn string<'b>(fields: &mut ParseBuf<'b>) -> &'b [u8] {
    let mut parts = fields.0.splitn(2, |byte| *byte == 0);
    let text = parts.next().unwrap_or_default();
    fields.0 = parts.next().unwrap_or_default();
    text
}

/// A row of the text protocol.
pub fn text_row(payload: &[u8]) -> Option<Vec<Option<String>>> {
    let (mut fields, mut row) = (ParseBuf(payload), Vec::new());
    while let Some(&first) = fields.0.first() {
        if first == NULL {
            fields.skip(1);
            row.push(None);
        } else {
            row.push(Some(String::from_utf8_lossy(fields.checked_eat_lenenc_str()?).into_owned()));
        }
    }
    Some(row)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_packet_goes_on_in_the_next_even_if_that_is_empty() {
        let bytes = [framed(0, &vec![7; FULL]), framed(1, &[]), framed(0, &[1])].concat();
        assert_eq!(measure(&bytes[..HEADER + FULL]), None);
        let length = measure(&bytes).unwrap();
        assert_eq!((open(&bytes[..length]).1.len(), &*open(&bytes[length..]).1), (FULL, &[1][..]));
    }
}
