//! PostgreSQL's messages: a tag, a length and a body. Source: the manual's "Message Formats".

use mysql_common::io::ParseBuf;
use simdb_models::trace::TextRow;

/// The length of a message that has a tag, which all have but a connection's first.
pub fn measure(bytes: &[u8]) -> Option<usize> {
    Some(1 + measure_untagged(bytes.get(1..)?)?)
}

/// A length that is too small to count itself is left for the other end to refuse.
pub fn measure_untagged(bytes: &[u8]) -> Option<usize> {
    let length = (u32::from_be_bytes(*bytes.first_chunk()?) as usize).max(4);
    (length <= bytes.len()).then_some(length)
}

/// The tag and the body of a whole message.
pub fn open(message: &[u8]) -> (u8, Body<'_>) {
    (message[0], Body(ParseBuf(&message[5..])))
}

pub fn tagged(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    [&[tag][..], &untagged(parts)].concat()
}

pub fn untagged(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32 + 4).to_be_bytes()[..], &body].concat()
}

/// An error that ends the connection.
pub fn fatal(code: &str, text: &str) -> Vec<u8> {
    tagged(b'E', &[b"SFATAL\0VFATAL\0C", code.as_bytes(), b"\0M", text.as_bytes(), b"\0\0"])
}

/// What is left of a body. Each method gives `None` if that is too short.
#[derive(Clone, Copy)]
pub struct Body<'b>(pub ParseBuf<'b>);

impl<'b> Body<'b> {
    pub fn of(bytes: &'b [u8]) -> Body<'b> {
        Body(ParseBuf(bytes))
    }

    pub fn rest(self) -> &'b [u8] {
        self.0.0
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.checked_eat_u8()
    }

    pub fn short(&mut self) -> Option<u16> {
        self.0.checked_eat_u16_be()
    }

    pub fn int(&mut self) -> Option<u32> {
        self.0.checked_eat_u32_be()
    }

    /// Up to a zero byte.
    pub fn string(&mut self) -> Option<&'b [u8]> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.rest()).ok()?.to_bytes();
        self.0.skip(text.len() + 1);
        Some(text)
    }

    pub fn text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.string()?).into_owned())
    }

    /// A value after its length, or NULL.
    pub fn cell(&mut self) -> Option<Option<&'b [u8]>> {
        match self.int()? {
            u32::MAX => Some(None),
            length => self.0.checked_eat(length as usize).map(Some),
        }
    }

    /// Items after their count.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.short()?).map(|_| item(self)).collect()
    }

    /// One field of an error, such as `C` for its code.
    pub fn field(mut self, wanted: u8) -> String {
        let mut fields = std::iter::from_fn(|| self.byte().zip(self.text()));
        fields.find(|(kind, _)| *kind == wanted).map(|(_, text)| text).unwrap_or_default()
    }
}

/// The body of a DataRow that is all text.
pub fn text_row(body: &[u8]) -> TextRow {
    let text = |cell: &[u8]| String::from_utf8_lossy(cell).into_owned();
    Body::of(body).list(|body| Some(body.cell()?.map(text))).unwrap_or_default()
}
