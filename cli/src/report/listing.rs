//! The user's files as lines, and the CUDA with the source line that each of its own came from.

use cufo_proto::v1::{self, file::Body};
use itertools::Itertools;
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub struct Source {
    pub name: String,
    lines: Vec<String>,
}

/// An index into the sources, and a line from 1.
pub type Place = (usize, u32);

/// What a line of generated code came from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Origin {
    pub place: Option<Place>,
    /// Only where the compiler was told the CUDA's own lines.
    pub cuda_line: Option<u32>,
}

/// A line of generated code.
pub struct Row {
    pub number: u32,
    pub text: String,
    pub origin: Origin,
}

/// Without its `#line` markers.
#[derive(Serialize)]
pub struct Cuda {
    pub name: String,
    rows: Vec<Row>,
}

impl Source {
    /// Has the lines and columns that the compiler counts. A binary file has none.
    pub fn new(file: v1::File) -> Self {
        let contents = if let Some(Body::Contents(contents)) = &file.body { &contents[..] } else { &[] };
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(contents);
        let unmarked = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(contents);
        let text = if is_malformed { encoding_rs::mem::decode_latin1(unmarked) } else { text };
        let text = text.trim_end_matches(|c: char| c.is_ascii_whitespace() || c == '\x1a' || c == '\0');
        let lines = text.split(if text.contains('\n') { '\n' } else { '\r' });
        let lines = lines.map(|line| line.trim_end_matches('\r').trim_start_matches(['\x0c', '\x1a', '\u{feff}']));
        Self { name: file.name, lines: if text.contains('\0') { Vec::new() } else { lines.map_into().collect() } }
    }

    /// The name as a marker can hold it.
    pub fn marked_name(&self) -> String {
        self.name.replace(char::is_control, "?")
    }
}

/// The source that a marker names. Edited CUDA may have been kept from another folder, so the last part will do.
pub fn find(sources: &[Source], name: &str) -> Option<usize> {
    let alike = sources.iter().positions(|source| last_part(&source.marked_name()) == last_part(name));
    sources.iter().position(|source| source.marked_name() == name).or_else(|| alike.exactly_one().ok())
}

pub fn last_part(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, last)| last)
}

/// `None` if the file has no such line.
pub fn place(sources: &[Source], file: usize, line: u32) -> Option<Place> {
    (1..=sources[file].lines.len()).contains(&(line as usize)).then_some((file, line))
}

/// The first C string in `text`, without its escapes.
pub fn unquote(text: &str) -> Option<String> {
    let mut rest = text.split_once('"')?.1.bytes().peekable();
    let mut bytes = Vec::new();
    let is_octal = |byte: &u8| matches!(byte, b'0'..=b'7');
    loop {
        bytes.push(match rest.next()? {
            b'"' => return Some(String::from_utf8_lossy(&bytes).into_owned()),
            b'\\' if rest.peek().is_some_and(is_octal) => {
                (0..3).map_while(|_| rest.next_if(is_octal)).fold(0, |value, digit| value << 3 | (digit - b'0'))
            }
            b'\\' => rest.next()?,
            byte => byte,
        });
    }
}

impl Cuda {
    pub fn new(name: &str, text: &str, sources: &[Source]) -> Self {
        let (mut file, mut line) = (None, 1);
        let mut rows = Vec::new();
        for (number, text) in (1..).zip(text.lines()) {
            if let Some((next, name)) = marker(text) {
                (file, line) = (name.map_or(file, |name| find(sources, &name)), next);
                continue;
            }
            let place = file.filter(|_| !text.trim().is_empty()).and_then(|file| place(sources, file, line));
            rows.push(Row { number, text: text.into(), origin: Origin { place, cuda_line: None } });
            line = line.saturating_add(1);
        }
        Self { name: name.into(), rows }
    }

    /// Of one of its own lines.
    pub fn origin(&self, line: u32) -> Origin {
        let row = self.rows.binary_search_by_key(&line, |row| row.number);
        row.map(|index| Origin { cuda_line: Some(line), ..self.rows[index].origin }).unwrap_or_default()
    }
}

/// The line and any file of a `#line` marker.
fn marker(text: &str) -> Option<(u32, Option<String>)> {
    let rest = text.trim_start().strip_prefix('#')?.trim_start().strip_prefix("line")?;
    Some((rest.split_whitespace().next()?.parse().ok()?, unquote(rest)))
}

/// As `[number, text, file, line, CUDA line]`, with 0 for no line, since names would double the page.
impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (file, line) = self.origin.place.unwrap_or_default();
        (self.number, &self.text, file, line, self.origin.cuda_line.unwrap_or(0)).serialize(serializer)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn source(name: &str, contents: impl AsRef<[u8]>) -> Source {
        Source::new(v1::File { name: name.into(), body: Some(Body::Contents(contents.as_ref().to_vec().into())) })
    }

    #[test]
    fn sources_have_the_compilers_lines() {
        assert_eq!(source("a", b"caf\xe9\r\n\x0cb\r\n\x1a").lines, ["café", "b"]);
        assert_eq!(source("a", b"a\rb\r").lines, ["a", "b"]);
        assert_eq!(source("a", b"\xff\xfea\0\n\0b\0").lines, ["a", "b"]);
        assert!(source("a", b"\x7fELF\0\x01").lines.is_empty());
    }

    #[test]
    fn markers_number_the_lines_after_them() {
        let sources = [source("a \"b\".cuf", "1\n2\n3\n4"), source("src/c.cuf", "1\n2")];
        let text =
            "top\n#line 2 \"a \\\"b\\\".cuf\"\nx\n\ny\npast\n  # line 1\nz\n#line 2 \"../c.cuf\"\nw\n#line 1 \"d\"\nv";
        let rows = Cuda::new("a.cu", text, &sources).rows;
        let linked = rows.iter().filter_map(|row| Some((row.number, &*row.text, row.origin.place?))).collect_vec();
        assert_eq!(linked, [(3, "x", (0, 2)), (5, "y", (0, 4)), (8, "z", (0, 1)), (10, "w", (1, 2))]);
    }
}
