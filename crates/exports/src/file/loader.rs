//! Turns the words of exports files, or of a command line, into entries.

use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};

use super::clients::{Clients, Resolver};
use super::collection::{Collection, ExportPath};
use super::draft::{Context, Draft};
use super::lines::{Item, Items};
use super::list::{self, Setting, Until};
use super::report::{Fault, Input, Report, Span};
use super::root::Root;
use super::scanner::Word;
use super::text::printable;
use super::{Diagnostics, Loaded, Severity, disk, values};
use crate::{Client, ClientKind, Entry};

/// In one load. An entry is one client of one path.
const MAX_ENTRIES: usize = 1_000_000;

pub(super) struct Loader {
    context: Context,
    clients: Clients,
    collection: Collection,
    entries: usize,
}

/// A path, and what has followed it so far.
struct Line {
    /// `None` after an error. The rest of the line is still checked.
    path: Option<ExportPath>,
    defaults: Option<Draft>,
    last: Last,
}

enum Last {
    Path(Span),
    Defaults(Span),
    /// A client with no parentheses.
    Bare(Word),
    Other,
}

impl Loader {
    pub(super) fn new(input: Input, resolver: Resolver) -> Self {
        let (rule_sets, root, folder, noted) = Default::default();
        Self {
            context: Context { report: Report::new(input), rule_sets, root, folder, noted },
            clients: Clients::new(resolver),
            collection: Collection::default(),
            entries: 0,
        }
    }

    pub(super) fn within(mut self, root: &Root) -> Self {
        (self.context.root, self.collection.root) = (root.clone(), root.clone());
        self
    }

    /// Reads a file or a folder.
    pub(super) fn read(&mut self, path: &Path) {
        let files = disk::files(path).map_err(|error| self.unreadable(path, &error));
        for file in files.unwrap_or_default() {
            match disk::read(&file) {
                Ok(text) => self.read_text(&file, &text),
                Err(error) => self.unreadable(&file, &error),
            }
        }
    }

    pub(super) fn read_text(&mut self, file: &Path, text: &[u8]) {
        let report = &mut self.context.report;
        let Some(scanner) = disk::open(file, text, report) else { return };
        if text.starts_with(disk::BYTE_ORDER_MARK) {
            report.linux(scanner.here(), "would take the byte-order mark for part of a path");
        }
        self.context.folder = file.parent().unwrap_or(file).into();
        let mut items = Items::new(scanner, report);
        let mut line = Line { path: None, defaults: None, last: Last::Other };
        while self.entries <= MAX_ENTRIES
            && let Some(item) = items.next(&mut self.context.report)
        {
            match item {
                Item::Path(word) => {
                    self.end_line(&line);
                    let path = self.context.report.check(export_path(&word));
                    let last = if path.is_some() { Last::Path(word.span) } else { Last::Other };
                    line = Line { path, defaults: None, last };
                }
                Item::Defaults(span, settings) => self.dash_list(&mut line, span, &settings),
                Item::Client(name, settings) => self.client(&mut line, name, settings.as_deref()),
                Item::Broken => line.last = Last::Other,
            }
        }
        self.end_line(&line);
    }

    pub(super) fn read_command_line(
        &mut self,
        dir: &Path,
        clients: &[String],
        defaults: &str,
        options: &[String],
    ) {
        let mut draft = Draft::default();
        self.command_line_list(&mut draft, "defaults", defaults);
        draft.sets_identity = false;
        for list in options {
            self.command_line_list(&mut draft, "-o", list);
        }

        let report = &mut self.context.report;
        let word = report.open(b"DIR", dir.as_os_str().as_bytes()).verbatim();
        let path = path::absolute(dir).map_err(|error| {
            let message = format!("cannot export {}: {error}", word.cited());
            Fault::new(word.span, message, "name a directory")
        });
        let Some(path) = report.check(path) else { return };
        let written = ExportPath { path: path.components().collect(), span: word.span };
        let Some(mut options) = draft.finish(&written.path, &mut self.context) else { return };
        let report = &mut self.context.report;
        let path = self.collection.resolve(&written, &draft, &mut options, report);
        for name in clients {
            let name = report.open(b"--allow", name.as_bytes()).verbatim();
            if let (Some(client), Some(path)) = (self.clients.read(&name, report), &path) {
                let (options, location) = (options.clone(), report.locate(written.span));
                // All have the same options, so no overlap among them is a mistake.
                self.collection.add(
                    path.clone(),
                    &written.path,
                    Entry { client, options, location },
                );
            }
        }
    }

    pub(super) fn finish(mut self) -> Result<Loaded, Diagnostics> {
        let exports = self.collection.finish(&mut self.context.report);
        let found = self.context.report.finish();
        if found.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
            return Err(Diagnostics(found));
        }
        Ok(Loaded { exports, warnings: found })
    }

    fn unreadable(&mut self, path: &Path, error: &std::io::Error) {
        let report = &mut self.context.report;
        let span = report.open(path.as_os_str().as_bytes(), b"").here();
        let help =
            "name an exports file, or a folder of `*.exports` files, that this user can read";
        report.error(span, format!("cannot read it: {error}"), help);
    }

    fn command_line_list(&mut self, draft: &mut Draft, flag: &str, text: &str) {
        let report = &mut self.context.report;
        let mut scanner = report.open(flag.as_bytes(), text.as_bytes());
        let settings = list::read(&mut scanner, Until::EndOfText, report);
        draft.extend(&report.check(settings).unwrap_or_default(), &mut self.context);
    }

    fn dash_list(&mut self, line: &mut Line, span: Span, settings: &[Setting]) {
        if let Last::Defaults(_) = line.last {
            // Obeyed, it could grant more than on Linux; ignored, more than is meant.
            self.context.report.error(
                span,
                "a dash list follows another, where the Linux server takes it for a host name",
                "join the two with a comma, as in `-rw,async`",
            );
        }
        line.defaults.get_or_insert_default().apply(settings, &mut self.context);
        line.last = Last::Defaults(span);
    }

    fn client(&mut self, line: &mut Line, name: Word, settings: Option<&[Setting]>) {
        let report = &mut self.context.report;
        let client = if name.bytes.is_empty() {
            warn_of_missing_client(&line.last, name.span, report);
            Some(anyone())
        } else {
            self.clients.read(&name, report)
        };
        if client.is_some() && settings.is_none() && line.defaults.is_none() {
            let help = format!("to say that this is meant, write `{}(ro)`", printable(&name.bytes));
            report.note(
                name.span,
                format!("{} has no options: it is read-only", name.cited()),
                help,
            );
        }
        let mut draft = line.defaults.clone().unwrap_or_default();
        draft.apply(settings.unwrap_or_default(), &mut self.context);
        self.add_entry(line, &draft, client, name.span);
        line.last = if settings.is_none() { Last::Bare(name) } else { Last::Other };
    }

    fn end_line(&mut self, line: &Line) {
        let (span, message) = match line.last {
            Last::Path(span) => (span, "a path with no client is exported to everyone"),
            Last::Defaults(span) => {
                (span, "a dash list with no client after it exports to everyone")
            }
            Last::Bare(_) | Last::Other => return,
        };
        let help = "name the clients after it, or write `*` if you mean everyone";
        self.context.report.warn(span, message, help);
        self.add_entry(line, &line.defaults.clone().unwrap_or_default(), Some(anyone()), span);
    }

    fn add_entry(&mut self, line: &Line, draft: &Draft, client: Option<Client>, span: Span) {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            let message = format!("more than {MAX_ENTRIES} entries");
            return self.context.report.error(span, message, "list networks instead of hosts");
        }
        let path = line.path.as_ref().map_or(Path::new("/"), |written| &written.path);
        let options = draft.finish(path, &mut self.context);
        let (Some(written), Some(mut options)) = (&line.path, options) else { return };
        let report = &mut self.context.report;
        let path = self.collection.resolve(written, draft, &mut options, report);
        let Some(path) = path else { return };
        let Some(client) = client else { return self.collection.keep(path, &written.path) };
        let entry = Entry { client, options, location: report.locate(span) };
        self.collection.add_new(path, &written.path, (entry, span), report);
    }
}

fn anyone() -> Client {
    Client { name: "*".into(), kind: ClientKind::Anyone }
}

fn export_path(word: &Word) -> Result<ExportPath, Fault> {
    let help = match word.bytes[..] {
        [b'/', ..] => {
            return Ok(ExportPath { path: values::absolute_path(word)?, span: word.span });
        }
        [b'\'', ..] => "only double quotes protect blanks",
        [b'-', ..] => "to continue the entry above, end the line before with `\\`",
        _ => "start a path with `/`; to continue the entry above, indent this line",
    };
    Err(word.is_not("an absolute path", help))
}

fn warn_of_missing_client(last: &Last, span: Span, report: &mut Report) {
    const LONGEST_SHOWN: usize = 80;
    let text = report.text_after(span);
    let end = text.iter().take(LONGEST_SHOWN).position(|byte| b")\n".contains(byte));
    let list = end.map(|end| &text[..=end]).filter(|list| list.ends_with(b")"));
    let list = printable(list.unwrap_or(b"(...)"));
    match last {
        Last::Bare(before) => report.warn(
            span,
            format!("these options export to everyone, and are not for {}", before.cited()),
            format!("remove the blank before `(`: write `{}{list}`", printable(&before.bytes)),
        ),
        _ => report.warn(
            span,
            "options with no client export to everyone",
            format!("name a client just before `(`, or write `*{list}` if you mean everyone"),
        ),
    }
}
