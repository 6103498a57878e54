//! Splits a stream of EDN or JSON into operations, and holds one at a time.
//!
//! One reader serves both. EDN already takes commas for white space, so JSON differs only in the colon
//! after a key and in its word for `nil`. An operation whose first key is a string is taken for JSON.
//! The format: <https://github.com/edn-format/edn>.

use std::io::{self, Read};
use std::ops::Range;

const BUFFER: usize = 1 << 16;

/// The most of one operation, in mebibytes. Without it a missing `}` would have the whole file held.
const MAX_SIZE: u64 = 16;
const MAX_NESTING: usize = 1000;

/// Why the stream is no history.
pub(super) enum Problem {
    Unreadable(io::Error),
    /// A line, and what is wrong there.
    At(usize, String),
}

#[derive(Clone)]
enum Token {
    /// Its members are the tokens before `end`.
    Collection {
        closer: u8,
        end: usize,
    },
    Nil,
    Integer(i64),
    /// A keyword, a string or any other scalar, as it is spelt in `text`.
    Word(Range<usize>),
}

/// One operation as a flat list of tokens, so that no depth of nesting needs recursion.
#[derive(Default)]
struct Tokens {
    list: Vec<Token>,
    text: Vec<u8>,
}

/// An operation, or a value inside one.
#[derive(Clone, Copy)]
pub(super) struct Form<'t> {
    tokens: &'t Tokens,
    at: usize,
}

impl<'t> Form<'t> {
    pub fn is_nil(self) -> bool {
        matches!(self.tokens.list[self.at], Token::Nil)
    }

    pub fn integer(self) -> Option<i64> {
        if let Token::Integer(number) = self.tokens.list[self.at] { Some(number) } else { None }
    }

    /// A scalar that is no integer, as it is written.
    pub fn spelling(self) -> Option<&'t [u8]> {
        let Token::Word(range) = &self.tokens.list[self.at] else { return None };
        Some(&self.tokens.text[range.clone()])
    }

    /// A keyword without its colon, or a string without its quotes.
    pub fn name(self) -> Option<&'t [u8]> {
        self.spelling().map(|spelling| match spelling {
            [b':', name @ ..] | [b'"', name @ .., b'"'] => name,
            name => name,
        })
    }

    /// The members of a vector or a list.
    pub fn items(self) -> Option<Members<'t>> {
        self.members().filter(|(closer, _)| *closer != b'}').map(|(_, members)| members)
    }

    /// The keys and values of a map, in turn.
    pub fn entries(self) -> Option<Members<'t>> {
        self.members().filter(|(closer, _)| *closer == b'}').map(|(_, members)| members)
    }

    fn members(self) -> Option<(u8, Members<'t>)> {
        let Token::Collection { closer, end } = self.tokens.list[self.at] else { return None };
        Some((closer, Members { tokens: self.tokens, rest: self.at + 1..end }))
    }
}

pub(super) struct Members<'t> {
    tokens: &'t Tokens,
    rest: Range<usize>,
}

impl<'t> Iterator for Members<'t> {
    type Item = Form<'t>;

    fn next(&mut self) -> Option<Form<'t>> {
        let at = self.rest.next()?;
        if let Token::Collection { end, .. } = self.tokens.list[at] {
            self.rest.start = end;
        }
        Some(Form { tokens: self.tokens, at })
    }
}

/// Bytes, one at a time. An error or too long an operation ends them, and is kept for whoever meets that end.
struct Bytes<'s> {
    source: &'s mut dyn Read,
    buffer: Vec<u8>,
    at: usize,
    line: usize,
    error: Option<io::Error>,
    /// How many bytes came before the buffer, and how many before the operation that is being read.
    passed: u64,
    operation_start: u64,
    is_too_long: bool,
}

impl Bytes<'_> {
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        self.buffer.get(self.at).copied().or_else(|| self.refill())
    }

    #[cold]
    fn refill(&mut self) -> Option<u8> {
        self.passed += self.buffer.len() as u64;
        self.buffer.clear();
        self.at = 0;
        self.is_too_long |= self.passed - self.operation_start > MAX_SIZE << 20;
        if self.error.is_none() && !self.is_too_long {
            self.error = (&mut self.source).take(BUFFER as u64).read_to_end(&mut self.buffer).err();
        }
        self.buffer.first().copied()
    }

    #[inline]
    fn next_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let byte = self.peek().filter(|byte| is_wanted(*byte))?;
        self.at += 1;
        self.line += usize::from(byte == b'\n');
        Some(byte)
    }

    #[inline]
    fn next(&mut self) -> Option<u8> {
        self.next_if(|_| true)
    }
}

pub(super) struct Reader<'s> {
    bytes: Bytes<'s>,
    tokens: Tokens,
    /// The collections that are open: each one's token and closing bracket.
    open: Vec<(usize, u8)>,
    /// For each `#_` that still waits for its form, how many collections were open.
    discards: Vec<usize>,
    /// The closing bracket of the vector that holds the whole history, while inside one.
    wrapper: Option<u8>,
}

impl<'s> Reader<'s> {
    pub fn new(source: &'s mut dyn Read) -> Reader<'s> {
        let buffer = Vec::with_capacity(BUFFER);
        let mut bytes = Bytes {
            source,
            buffer,
            at: 0,
            line: 1,
            error: None,
            passed: 0,
            operation_start: 0,
            is_too_long: false,
        };
        bytes.refill();
        if bytes.buffer.starts_with("\u{feff}".as_bytes()) {
            bytes.at = 3;
        }
        let (open, discards) = (Vec::new(), Vec::new());
        Reader { bytes, tokens: Tokens::default(), open, discards, wrapper: None }
    }

    /// The next operation, and the line on which it starts.
    pub fn next(&mut self) -> Result<Option<(Form<'_>, usize)>, Problem> {
        self.tokens.list.clear();
        let (mut line, mut is_json) = (self.bytes.line, false);
        loop {
            if self.open.is_empty() {
                (line, is_json) = (self.bytes.line, false);
                self.bytes.operation_start = self.bytes.passed + self.bytes.at as u64;
                self.tokens.text.clear();
            }
            let Some(byte) = self.bytes.next() else { return self.end(line).map(|()| None) };
            let mut form = self.tokens.list.len();
            match byte {
                b' ' | b',' | b'\n' | b'\r' | b'\t' | b'\x0c' => continue,
                b':' if is_json => continue,
                b';' => {
                    while self.bytes.next_if(|byte| !matches!(byte, b'\n' | b'\r')).is_some() {}
                    continue;
                }
                b'#' if self.bytes.peek() != Some(b'#') => {
                    self.dispatch();
                    self.check_nesting(line)?;
                    continue;
                }
                b'[' | b'(' | b'{' => {
                    self.open_with(byte);
                    self.check_nesting(line)?;
                    continue;
                }
                b']' | b')' | b'}' => match self.open.pop() {
                    Some((start, closer)) if closer == byte => {
                        self.tokens.list[start] = Token::Collection { closer, end: form };
                        form = start;
                    }
                    None if self.wrapper.take() == Some(byte) => continue,
                    _ => return Err(self.here(format!("this `{}` closes nothing", byte as char))),
                },
                b'"' => {
                    is_json |= form == 1;
                    self.string(line)?;
                }
                0..=0x1f | 0xfe | 0xff => {
                    return Err(self.here("this is not UTF-8 text; unpack or convert it".into()));
                }
                _ => self.word(byte),
            }
            if self.discards.pop_if(|depth| *depth == self.open.len()).is_some() {
                self.tokens.list.truncate(form);
            } else if self.open.is_empty() {
                return Ok(Some((Form { tokens: &self.tokens, at: 0 }, line)));
            }
        }
    }

    fn here(&self, problem: String) -> Problem {
        Problem::At(self.bytes.line, problem)
    }

    #[inline]
    fn check_nesting(&self, line: usize) -> Result<(), Problem> {
        if self.open.len() + self.discards.len() > MAX_NESTING {
            let problem = format!("this operation nests more than {MAX_NESTING} deep");
            return Err(Problem::At(line, problem));
        }
        Ok(())
    }

    fn end(&mut self, line: usize) -> Result<(), Problem> {
        if self.bytes.error.is_some()
            || self.bytes.is_too_long
            || !self.open.is_empty()
            || self.wrapper.is_some()
        {
            return Err(self.cut_off(line));
        }
        Ok(())
    }

    fn cut_off(&mut self, line: usize) -> Problem {
        if self.bytes.is_too_long {
            let problem = format!(
                "this operation is over {MAX_SIZE} MiB long, or a bracket or quote is not closed"
            );
            return Problem::At(line, problem);
        }
        let unclosed = Problem::At(line, "the file is cut off, or a bracket is not closed".into());
        self.bytes.error.take().map_or(unclosed, Problem::Unreadable)
    }

    /// What follows `#`: a form to discard, a set, or a tag such as `#jepsen.history.Op`, which says
    /// nothing that matters here.
    fn dispatch(&mut self) {
        if self.bytes.next_if(|byte| byte == b'_').is_some() {
            self.discards.push(self.open.len());
        } else {
            while self.bytes.next_if(is_in_word).is_some() {}
        }
    }

    fn open_with(&mut self, opener: u8) {
        let closer = match opener {
            b'[' => b']',
            b'(' => b')',
            _ => b'}',
        };
        let is_outermost = self.open.is_empty() && self.wrapper.is_none();
        if is_outermost && opener != b'{' && self.discards.is_empty() {
            self.wrapper = Some(closer);
        } else {
            self.open.push((self.tokens.list.len(), closer));
            self.tokens.list.push(Token::Nil);
        }
    }

    fn string(&mut self, line: usize) -> Result<(), Problem> {
        let start = self.tokens.text.len();
        self.tokens.text.push(b'"');
        loop {
            let byte = self.bytes.next().ok_or_else(|| self.cut_off(line))?;
            self.tokens.text.push(byte);
            match byte {
                b'"' => break,
                b'\\' => self.tokens.text.extend(self.bytes.next()),
                _ => {}
            }
        }
        self.tokens.list.push(Token::Word(start..self.tokens.text.len()));
        Ok(())
    }

    fn word(&mut self, first: u8) {
        let Tokens { list, text } = &mut self.tokens;
        let start = text.len();
        text.push(first);
        if first == b'\\' {
            // A character, which may be a bracket.
            text.extend(self.bytes.next());
        }
        while let Some(byte) = self.bytes.next_if(is_in_word) {
            text.push(byte);
        }
        list.push(match &text[start..] {
            b"nil" | b"null" => Token::Nil,
            word => integer(word).map_or(Token::Word(start..text.len()), Token::Integer),
        });
    }
}

#[inline]
fn is_in_word(byte: u8) -> bool {
    !matches!(byte, 0..=b' ' | b',' | b';' | b'"' | b'[' | b']' | b'(' | b')' | b'{' | b'}')
}

/// Clojure writes `1N` for a big integer, and a data frame writes `1.0` in a column that has a null.
#[inline]
fn integer(word: &[u8]) -> Option<i64> {
    let (sign, digits) = match word.strip_suffix(b"N").or(word.strip_suffix(b".0")).unwrap_or(word)
    {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let append = |number: i64, digit: &u8| {
        let digit = digit.is_ascii_digit().then(|| i64::from(digit - b'0'))?;
        number.checked_mul(10)?.checked_add(sign * digit)
    };
    digits.iter().try_fold(0, append).filter(|_| !digits.is_empty())
}
