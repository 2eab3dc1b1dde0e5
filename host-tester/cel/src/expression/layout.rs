//! Breaks text into lines, as late as a width allows and at the outermost place.

pub enum Piece {
    Text(String),
    /// A line may end here, unless what follows would take several lines anyway. If it does not, this stands instead.
    Break(&'static str),
    /// The same, but only if little room is left, or if what follows cannot begin here.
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

    pub(crate) fn within(&self, width: usize) -> String {
        let mut page = Page { text: String::new(), line_start: 0, indent: 0, width };
        page.write(std::slice::from_ref(self), 0);
        page.text
    }
}

/// The width up to the first place where a line may end, and whether there is one.
fn head_of(pieces: &[Piece], tail: usize) -> (usize, bool) {
    let mut width = 0;
    for piece in pieces {
        let (more, may_end) = match piece {
            Piece::Text(text) => (text.len(), false),
            Piece::Break(_) | Piece::Reluctant(_) => (0, true),
            Piece::Group(inner) => head_of(inner, 0),
        };
        width += more;
        if may_end {
            return (width, true);
        }
    }
    (width + tail, false)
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
                    let (needed, room) = (text.len() + unbroken(), self.width.saturating_sub(column));
                    let is_stuck = text.len() + head_of(rest, tail).0 > room;
                    let breaks = match piece {
                        // An operator after a part of several lines would hide at its end.
                        Piece::Break(_) => {
                            needed > room && (room < self.width / 2 || indent + needed <= self.width || is_stuck)
                                || follows_lines
                        }
                        _ => needed > room && (room < self.width / 3 || is_stuck),
                    };
                    if column > indent && breaks {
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
