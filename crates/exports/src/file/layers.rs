//! The options that add layers: `owners`, `layer`, `encrypt`, `dircache` and `audit`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::list::Setting;
use super::report::{Fault, Report, Span};
use super::root::Root;
use super::scanner::Word;
use super::values;
use crate::{Layer, Options, Plugin};

/// In one entry.
const MAX_PLUGINS: usize = 16;
const MAX_DIRCACHE: Duration = Duration::from_secs(86_400);
const MILLISECONDS_IN: [(&str, u64); 6] =
    [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000), ("", 1000)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LayerOption {
    Owners,
    Plugin,
    Encrypt,
    Dircache,
    Audit,
}

#[derive(Clone, Default)]
pub(super) struct LayersDraft {
    owners_in_xattr: bool,
    plugins: Arc<Vec<Plugin>>,
    encrypt: Option<PathBuf>,
    dircache: Option<(Duration, Span)>,
    audit: Option<PathBuf>,
}

impl LayersDraft {
    /// `folder` holds the exports file.
    pub(super) fn set(
        &mut self,
        option: LayerOption,
        setting: &Setting,
        (root, folder): (&Root, &Path),
        report: &mut Report,
    ) -> Result<(), Fault> {
        let span = setting.name.span;
        match option {
            LayerOption::Owners => {
                values::keyword(setting.word("xattr")?, "a place for owners", &["xattr"], report)?;
                self.owners_in_xattr = true;
            }
            LayerOption::Plugin if self.plugins.len() == MAX_PLUGINS => {
                let message = format!("more than {MAX_PLUGINS} of `layer`");
                return Err(Fault::new(span, message, "remove some"));
            }
            LayerOption::Plugin => {
                let plugin = root.plugin(setting.word("plugin:/usr/lib/layer.so")?, folder)?;
                Arc::make_mut(&mut self.plugins).push(plugin);
            }
            LayerOption::Encrypt => {
                let word = setting.word("/etc/tabard/passphrase")?;
                self.encrypt = Some(root.given_file(word, values::path(word)?, folder)?);
            }
            LayerOption::Dircache => self.dircache = Some((time(setting.word("5s")?)?, span)),
            LayerOption::Audit => {
                let word = setting.word("/var/log/tabard.jsonl")?;
                self.audit = Some(root.given_file(word, values::path(word)?, folder)?);
            }
        }
        Ok(())
    }

    pub(super) fn finish(&self, options: &mut Options, report: &mut Report) {
        let owners = self.owners_in_xattr.then_some(Layer::OwnersInXattr).into_iter();
        let plugins = self.plugins.iter().cloned().map(Layer::Plugin);
        options.layers =
            owners.chain(plugins).chain(self.encrypt.clone().map(Layer::Encrypt)).collect();
        options.audit.clone_from(&self.audit);
        let Some((time, span)) = self.dircache.filter(|(time, _)| !time.is_zero()) else { return };
        options.dircache = time;
        if options.cloak.is_some() {
            let message = "`dircache` has no effect here: cloaking judges files as they are now";
            report.note(span, message, "it does no harm");
        }
    }
}

fn time(word: &Word) -> Result<Duration, Fault> {
    let text = String::from_utf8_lossy(&word.bytes).to_ascii_lowercase();
    let milliseconds = MILLISECONDS_IN.iter().find_map(|&(unit, factor)| {
        text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(factor)
    });
    let help = "write a whole number and a unit, as in 500ms, 5s or 2m, up to 1d";
    (milliseconds.map(Duration::from_millis).filter(|time| *time <= MAX_DIRCACHE))
        .ok_or_else(|| word.is_not("a time to cache for", help))
}
