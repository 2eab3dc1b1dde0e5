//! From a file's bytes to its documents. Like kubectl, this splits first and parses second, so one
//! broken document does not take the others with it.

use std::borrow::Cow;

use podfence_model::json;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{Problem, yaml};

/// One YAML document or JSON value that is not empty.
#[derive(Debug)]
pub struct Document<'a> {
    /// As kubectl would send it.
    pub value: Value,
    text: &'a str,
    first_line: usize,
}

impl Document<'_> {
    /// The line on which its content starts.
    pub fn line(&self) -> usize {
        self.first_line + self.text.lines().take_while(|line| is_blank(line)).count()
    }

    /// Each key that is given twice in one map.
    pub fn repeated_keys(&self) -> Vec<yaml::RepeatedKey> {
        yaml::repeated_keys(self.text, self.first_line)
    }

    /// A problem with the value at `path`, such as `spec.containers[0].image`, or with as much of
    /// that path as exists.
    pub fn problem(&self, path: &str, message: impl Into<String>) -> Problem {
        let (line, column) = yaml::locate(self.text, path);
        Problem::at(line, column, message).counted_from(self.first_line)
    }
}

/// Decodes UTF-8, or UTF-16 with a byte order mark, as Windows PowerShell writes it. Every line then ends in LF.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // Neither YAML nor JSON may hold a null character, and UTF-16 without its mark is full of them.
    if let Some(at) = text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER) {
        let line = text[..at].matches('\n').count() + 1;
        return Err(Problem::at(line, 1, format!("not valid {} text; save the file as UTF-8", encoding.name())));
    }
    if !text.contains(['\r', '\u{feff}']) {
        return Ok(text);
    }
    // Files joined with `cat` have a byte order mark at the start of each.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
    Ok(text.trim_start_matches('\u{feff}').to_owned().into())
}

/// The documents of decoded text, in order: YAML separated by `---`, or a stream of JSON values.
pub fn documents(text: &str) -> impl Iterator<Item = Result<Document<'_>, Problem>> {
    let mut aliases = yaml::AliasBudget::for_file(text);
    chunks(text).into_iter().flat_map(move |(first_line, text)| {
        let as_json = match text.trim_start().starts_with('{').then(|| json_stream(text, first_line)) {
            Some(values) if values.iter().all(Result::is_ok) => return values,
            broken => broken,
        };
        match (yaml::parse(text, &mut aliases), as_json) {
            (Ok(Value::Null), _) => Vec::new(),
            (Ok(value), _) => vec![Ok(Document { value, text, first_line })],
            // Flow-style YAML starts with a brace too, but seldom with a quoted key.
            (Err(_), Some(values)) if text.trim_start()[1..].trim_start().starts_with('"') => values,
            (Err(problem), _) => vec![Err(yaml::no_break_space(text).unwrap_or(problem).counted_from(first_line))],
        }
    })
}

fn is_blank(line: &str) -> bool {
    line.trim_start().is_empty() || line.trim_start().starts_with('#')
}

fn is_separator(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(is_blank)
}

/// The text between separators, each part with the number of its first line.
fn chunks(text: &str) -> Vec<(usize, &str)> {
    let mut chunks = Vec::new();
    let (mut start, mut end, mut first_line) = (0, 0, 1);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if is_separator(line) {
            chunks.push((first_line, &text[start..end]));
            (start, first_line) = (end + line.len(), index + 2);
        }
        end += line.len();
    }
    chunks.push((first_line, &text[start..]));
    chunks.retain(|(_, text)| !text.lines().all(|line| is_blank(line) || line.starts_with("%YAML")));
    chunks
}

/// After a broken value, reading goes on at the next line that starts with a brace.
fn json_stream(mut rest: &str, mut first_line: usize) -> Vec<Result<Document<'_>, Problem>> {
    let mut found = Vec::new();
    // An unclosed value swallows all that follows, so after one, each try keeps within this many bytes.
    let mut window = rest.len();
    loop {
        let blank = rest.len() - rest.trim_start().len();
        let to_next_brace = || rest[blank..].find("\n{").map_or(rest.len(), |next| blank + next);
        if window <= blank {
            window = to_next_brace();
        }
        let mut values = serde_json::Deserializer::from_str(&rest[..window]).into_iter::<IgnoredAny>();
        let Some(next) = values.next() else { return found };
        let length = if next.is_ok() { values.byte_offset() } else { to_next_brace() };
        window = if next.is_ok() { window - length } else { 0 };
        let (text, after) = rest.split_at(length);
        let document = json::parse(text).map(|value| Document { value, text, first_line });
        found.push(document.map_err(|invalid| Problem::from(invalid).counted_from(first_line)));
        first_line += text.matches('\n').count();
        rest = after;
    }
}
