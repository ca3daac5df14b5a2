//! What loading has to say about a place in a file. All text here is safe to print.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Of interest when checking a file, but not at every start.
    Note,
    Warning,
    /// Nothing is loaded.
    Error,
}

/// Lines and columns count from 1; columns count characters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Location {
    #[serde(serialize_with = "as_str")]
    pub file: Arc<str>,
    pub line: usize,
    pub column: usize,
}

fn as_str<S: serde::Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

/// Displays as one line that starts with `FILE:LINE:COLUMN`.
#[derive(Clone, Debug, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub location: Location,
    pub message: String,
    /// What to do about it.
    pub help: String,
    #[serde(skip)]
    pub(super) excerpt: Option<Excerpt>,
}

/// A line of the file, and the characters of it to point at.
#[derive(Clone, Debug)]
pub(super) struct Excerpt {
    pub(super) text: String,
    pub(super) indent: usize,
    pub(super) width: usize,
}

/// Why nothing was loaded: at least one error, with the warnings found on the way. Displays as
/// all but the notes, [rendered](Diagnostic::render).
#[derive(Clone, Debug, Serialize)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostic {
    /// Several lines, the last without a newline: the message, the text at fault, and the help.
    pub fn render(&self) -> String {
        let mut out = format!("{}: {}: {}\n", self.location, self.severity, self.message);
        let number = self.location.line.to_string();
        let margin = " ".repeat(number.len());
        if let Some(Excerpt { text, indent, width }) = &self.excerpt {
            let (indent, carets) = (" ".repeat(*indent), "^".repeat(*width));
            out += &format!(" {number} | {text}\n {margin} | {indent}{carets}\n");
        }
        out + &format!(" {margin} = help: {}", self.help)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}; {}", self.location, self.severity, self.message, self.help)
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Errors lead, so that the first line names a place that must be mended.
        let of = |severity| self.0.iter().filter(move |found| found.severity == severity);
        let shown = of(Severity::Error).chain(of(Severity::Warning));
        f.write_str(&shown.map(Diagnostic::render).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Diagnostics {}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}
