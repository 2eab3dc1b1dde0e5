//! Breaks text into lines, as late as a width allows and at the outermost place.

pub enum Piece {
    Text(String),
    /// A line may end here. If it does not, this stands instead.
    Break(&'static str),
    /// The same, but only if that lets what follows fit on one line, or if little room is left.
    Reluctant(&'static str),
    /// Lines that begin within it are indented.
    Group(Vec<Piece>),
}

const INDENT: usize = 2;

impl Piece {
    fn width(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Break(text) | Self::Reluctant(text) => text.len(),
            Self::Group(pieces) => pieces.iter().map(Self::width).sum(),
        }
    }

    pub fn within(&self, width: usize) -> String {
        let mut page = Page { text: String::new(), line_start: 0, indent: 0, width };
        page.write(std::slice::from_ref(self), 0);
        page.text
    }
}

struct Page {
    text: String,
    line_start: usize,
    /// That of the current line.
    indent: usize,
    width: usize,
}

impl Page {
    /// `tail` is the width of what must follow on the last line.
    fn write(&mut self, pieces: &[Piece], tail: usize) {
        let (indent, mut last_start) = (self.indent + INDENT, self.line_start);
        for (position, piece) in pieces.iter().enumerate() {
            let rest = &pieces[position + 1..];
            let unbroken = || match rest.iter().position(|piece| matches!(piece, Piece::Break(_) | Piece::Reluctant(_)))
            {
                Some(end) => rest[..end].iter().map(Piece::width).sum(),
                None => rest.iter().map(Piece::width).sum::<usize>() + tail,
            };
            match piece {
                Piece::Text(text) => self.text += text,
                Piece::Group(inner) => self.write(inner, unbroken()),
                Piece::Break(text) | Piece::Reluctant(text) => {
                    let (column, follows_lines) = (self.text.len() - self.line_start, self.line_start != last_start);
                    let overflows = column + text.len() + unbroken() > self.width;
                    let is_worth_it = matches!(piece, Piece::Break(_))
                        || indent + unbroken() <= self.width
                        || column > self.width / 2;
                    // What follows a part of several lines would hide at its end.
                    if column > indent && is_worth_it && (follows_lines || overflows) {
                        self.text += &format!("\n{:indent$}", "");
                        (self.line_start, self.indent) = (self.text.len() - indent, indent);
                    } else {
                        self.text += text;
                    }
                    last_start = self.line_start;
                }
            }
        }
    }
}
