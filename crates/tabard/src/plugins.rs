//! Plug-ins in volumes, and `tabard control`.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use clap::Args;
use exports::{Entry, Export, Options, Plugin, Source, links_followed, real_so_far, spelling};
use plugin_host::{Answer, Controlled, Driver, Library};
use serde::{Deserialize, Serialize};
use tenants::sandbox::{CODE_SUFFIX, printable};

use crate::confined;
use crate::control::{MAX_ORDER_BYTES, Order, Reply};
use crate::failure::Failure;
use crate::output::Output;
use crate::settings::Settings;
use crate::tenant::Aim;
use crate::volumes::{Volume, Volumes};

/// Less than the node waits for a tenant. Other commands wait meanwhile.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
pub(crate) struct ControlArgs {
    /// The export's path, as `tabard status` shows it
    export: String,

    /// Text for the plug-in, which says what it understands
    #[arg(required = true)]
    request: Vec<String>,

    #[command(flatten)]
    aim: Aim,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answered {
    answer: String,
    error: Option<String>,
}

impl fmt::Display for Answered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(self.answer.as_bytes()))
    }
}

pub(crate) fn driver(plugin: &Plugin) -> Result<Volume, String> {
    let driver = Driver::open(&load(plugin)?, &plugin.config).map_err(|why| why.to_string())?;
    let driver = Arc::new(driver);
    Ok(Volume { fs: driver.clone(), plugins: vec![driver] })
}

pub(crate) fn layer(mut below: Volume, plugin: &Plugin) -> Result<Volume, String> {
    let layer = plugin_host::Layer::open(&load(plugin)?, &plugin.config, below.fs);
    let layer = Arc::new(layer.map_err(|why| why.to_string())?);
    below.plugins.insert(0, layer.clone());
    Ok(Volume { fs: layer, ..below })
}

fn load(Plugin { library, .. }: &Plugin) -> Result<Library, String> {
    if confined::is_on() && !library.to_string_lossy().ends_with(CODE_SUFFIX) {
        return Err(format!("the name of a tenant's library must end in {CODE_SUFFIX}"));
    }
    Library::load(library).map_err(|why| why.to_string())
}

/// A client that could write to a library, or to a link on the way, could run code in the server.
pub(crate) fn check_out_of_reach(exports: &[Export]) -> Result<(), Failure> {
    let entries = || exports.iter().flat_map(|export| &export.entries);
    let writable: HashSet<&Path> = entries().filter_map(|it| writable_dir(&it.options)).collect();
    let mut seen = HashSet::new();
    for Entry { options, location, .. } in entries() {
        for library in libraries(options).filter(|library| seen.insert(*library)) {
            let mut places = links_followed(library);
            places.push(real_so_far(library));
            let mut dirs = places.iter().flat_map(|place| place.ancestors());
            if let Some(dir) = dirs.find(|dir| writable.contains(dir)) {
                return Err(Failure::Located(format!(
                    "{location}: error: the plug-in {} is reached through {}, which clients can \
                     write to\n = help: move the library out of that folder",
                    spelling(library),
                    spelling(dir),
                )));
            }
        }
    }
    Ok(())
}

fn writable_dir(options: &Options) -> Option<&Path> {
    let Source::Local(dir) = &options.source else { return None };
    options.all_flavours().any(|flavour| !flavour.read_only).then_some(dir)
}

fn libraries(options: &Options) -> impl Iterator<Item = &Path> {
    let driver = if let Source::Plugin(plugin) = &options.source { Some(plugin) } else { None };
    driver.into_iter().chain(options.plugin_layers()).map(|plugin| &*plugin.library)
}

/// The command's side.
pub(crate) fn control(
    args: &ControlArgs,
    settings: &Settings,
    output: Output,
) -> Result<(), Failure> {
    let order = Order::Control { export: args.export.clone(), request: args.request.join(" ") };
    if serde_json::to_string(&order).is_ok_and(|line| line.len() as u64 >= MAX_ORDER_BYTES) {
        return Err(Failure::Usage(format!(
            "a request has room for about {MAX_ORDER_BYTES} bytes"
        )));
    }
    let Reply::Answered(answered) = args.aim.ask(settings, order)? else {
        return Err(Failure::Failed(
            "the server's answer is not one that this version reads".into(),
        ));
    };
    output.report(&answered)?;
    output.warn_of(answered.error.as_ref().map(|error| format!("error: {error}")));
    answered.error.map_or(Ok(()), |_| Err(Failure::Reported))
}

/// The plug-ins of an export, entry by entry, and in each from the top down.
pub(crate) fn of_export<'a>(
    volumes: &Volumes,
    mut exports: impl Iterator<Item = &'a Export>,
    path: &str,
) -> Result<Vec<Arc<dyn Controlled>>, String> {
    let is_meant =
        |it: &&Export| it.path == Path::new(path) || spelling(&it.path).to_string() == path;
    let export = exports.find(is_meant).ok_or_else(|| format!("there is no export {path:?}"))?;
    let mut plugins: Vec<Arc<dyn Controlled>> = Vec::new();
    for plugin in
        export.entries.iter().flat_map(|it| &volumes.of(&export.path, &it.options).plugins)
    {
        if !plugins.iter().any(|known| Arc::ptr_eq(known, plugin)) {
            plugins.push(Arc::clone(plugin));
        }
    }
    if plugins.is_empty() {
        Err(format!("the export {path:?} has no plug-in"))
    } else {
        Ok(plugins)
    }
}

/// The server's side. The first plug-in that knows the request answers it.
pub(crate) fn answer(
    plugins: Result<Vec<Arc<dyn Controlled>>, String>,
    request: String,
) -> Answered {
    let answer = plugins.and_then(|plugins| {
        let (sender, answer) = mpsc::channel();
        let ask = move || sender.send(plugins.iter().find_map(|it| it.control(request.as_bytes())));
        let thread = std::thread::Builder::new().name("plug-in".into()).spawn(ask);
        thread.map_err(|cause| format!("cannot start a thread: {cause}"))?;
        let late = |_| format!("the plug-in is still at work after {} s", PATIENCE.as_secs());
        let answer = answer.recv_timeout(PATIENCE).map_err(late)?;
        answer.ok_or_else(|| "no plug-in of this export knows that request".into())
    });
    match answer {
        Ok(Answer { bytes, outcome }) => Answered {
            answer: String::from_utf8_lossy(&bytes).into_owned(),
            error: outcome.err().map(|error| format!("the plug-in failed: {error}")),
        },
        Err(error) => Answered { answer: String::new(), error: Some(error) },
    }
}
