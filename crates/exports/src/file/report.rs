//! The texts that have been read, and what has been found in them.

use std::iter;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;

use super::diagnostic::Excerpt;
use super::scanner::Scanner;
use super::text::printable;
use super::{Diagnostic, Location, Severity};

/// Of each severity. Any more are only counted.
const MAX_DIAGNOSTICS: usize = 1000;

/// How many bytes of a long line are shown on either side of the place at fault.
const CONTEXT: usize = 80;

/// Some bytes of a document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Span {
    pub(super) document: usize,
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Span {
    pub(super) fn to(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }
}

/// A mistake that its finder leaves to the caller to report.
pub(super) struct Fault {
    pub(super) span: Span,
    pub(super) message: String,
    pub(super) help: String,
}

impl Fault {
    pub(super) fn new(span: Span, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: help.into() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Input {
    Files,
    /// No Linux server will read it, and there is no use in serving only a part of it.
    CommandLine,
}

pub(super) struct Report {
    input: Input,
    documents: Vec<Document>,
    found: Vec<(Span, Diagnostic)>,
    /// What a dash list or a path draws would otherwise be said again for each client.
    said: HashSet<(Span, String)>,
    tallies: [Tally; 3],
}

#[derive(Default)]
struct Tally {
    count: usize,
    first_unshown: Option<Span>,
}

impl Report {
    pub(super) fn new(input: Input) -> Self {
        let (documents, found, said, tallies) = Default::default();
        Self { input, documents, found, said, tallies }
    }

    pub(super) fn input(&self) -> Input {
        self.input
    }

    pub(super) fn open(&mut self, name: &[u8], text: &[u8]) -> Scanner {
        let document = Document::new(name, text);
        let scanner = Scanner::new(self.documents.len(), Rc::clone(&document.text));
        self.documents.push(document);
        scanner
    }

    /// What follows `span`, as written.
    pub(super) fn text_after(&self, span: Span) -> &[u8] {
        &self.documents[span.document].text[span.end..]
    }

    pub(super) fn locate(&self, span: Span) -> Location {
        self.documents[span.document].locate(span.start)
    }

    pub(super) fn error(
        &mut self,
        span: Span,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.add(Severity::Error, Fault::new(span, message, help));
    }

    pub(super) fn warn(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) {
        self.add(Severity::Warning, Fault::new(span, message, help));
    }

    pub(super) fn note(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) {
        self.add(Severity::Note, Fault::new(span, message, help));
    }

    /// Reports a failure as an error.
    pub(super) fn check<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.add(Severity::Error, fault)).ok()
    }

    /// Notes a place that the Linux server would read differently.
    pub(super) fn linux(&mut self, span: Span, what_it_does: &str) {
        if self.input == Input::Files {
            let help = "this matters only if the Linux server is to read the file too";
            self.note(span, format!("the Linux server {what_it_does}"), help);
        }
    }

    /// Reports why an entry cannot be served just now.
    pub(super) fn skip(&mut self, span: Span, why: String, help: impl Into<String>) {
        match self.input {
            Input::Files => self.warn(span, format!("{}{why}", super::SKIPPED), help),
            Input::CommandLine => self.error(span, why, help),
        }
    }

    /// In the order of the text.
    pub(super) fn finish(mut self) -> Vec<Diagnostic> {
        self.found.sort_by_key(|(span, _)| *span);
        for severity in [Severity::Note, Severity::Warning, Severity::Error] {
            if let Tally { count, first_unshown: Some(span) } = self.tallies[severity as usize] {
                let message = format!("{} more {severity}s are not shown", count - MAX_DIAGNOSTICS);
                self.push(severity, Fault::new(span, message, "deal with the others first"));
            }
        }
        self.found.into_iter().map(|(_, diagnostic)| diagnostic).collect()
    }

    fn add(&mut self, severity: Severity, fault: Fault) {
        let key = (fault.span, fault.message.clone());
        if self.said.contains(&key) {
            return;
        }
        let tally = &mut self.tallies[severity as usize];
        tally.count += 1;
        if tally.count > MAX_DIAGNOSTICS {
            tally.first_unshown.get_or_insert(fault.span);
        } else {
            self.said.insert(key);
            self.push(severity, fault);
        }
    }

    fn push(&mut self, severity: Severity, Fault { span, message, help }: Fault) {
        let location = self.locate(span);
        let excerpt = self.documents[span.document].excerpt(span);
        self.found.push((span, Diagnostic { severity, location, message, help, excerpt }));
    }
}

/// Indexed, so that finding a place takes no longer on a line with 100,000 clients.
struct Document {
    name: Arc<str>,
    text: Rc<[u8]>,
    line_starts: Vec<usize>,
    /// The offsets of the bytes that do not start a character.
    inner_bytes: Vec<usize>,
}

impl Document {
    fn new(name: &[u8], text: &[u8]) -> Self {
        let offsets = |wanted: fn(u8) -> bool| (0..text.len()).filter(move |&at| wanted(text[at]));
        let line_starts = iter::once(0).chain(offsets(|byte| byte == b'\n').map(|at| at + 1));
        Self {
            name: printable(name).into(),
            text: text.into(),
            line_starts: line_starts.collect(),
            inner_bytes: offsets(|byte| byte & 0xc0 == 0x80).collect(),
        }
    }

    fn locate(&self, offset: usize) -> Location {
        let characters = |end| end - self.inner_bytes.partition_point(|&at| at < end);
        let line = self.line_of(offset);
        let column = characters(offset) - characters(self.line_starts[line - 1]) + 1;
        Location { file: Arc::clone(&self.name), line, column }
    }

    fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    fn excerpt(&self, span: Span) -> Option<Excerpt> {
        if self.text.is_empty() {
            return None;
        }
        let number = self.line_of(span.start);
        let first = self.line_starts[number - 1];
        let next = self.line_starts.get(number).copied().unwrap_or(self.text.len());
        let line = self.text[first..next].trim_ascii_end();
        let [start, end] = [span.start, span.end].map(|at| (at - first).min(line.len()));
        let end = end.min(start + CONTEXT);
        let (from, to) = (start.saturating_sub(CONTEXT), line.len().min(end + CONTEXT));

        let show = |part: &[u8]| {
            let untabbed = part.split(|&byte| byte == b'\t').map(printable);
            untabbed.collect::<Vec<_>>().join(" ")
        };
        let dots = |is_cut| if is_cut { "..." } else { "" };
        let before = dots(from > 0).to_owned() + &show(&line[from..start]);
        let (marked, after) = (show(&line[start..end]), show(&line[end..to]));
        Some(Excerpt {
            text: format!("{before}{marked}{after}{}", dots(to < line.len())),
            indent: before.chars().count(),
            width: marked.chars().count().max(1),
        })
    }
}
