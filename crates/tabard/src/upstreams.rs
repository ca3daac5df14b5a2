//! Opening `nfs://` sources.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;

use drivers::{Handles, Proxy, ProxySettings};
use exports::Upstream;

use crate::settings::Settings;
use crate::state::State;

/// By default, for a command whose ids end with it.
#[derive(Default)]
pub(crate) struct Upstreams {
    handles_file: Option<PathBuf>,
    short_ids: bool,
    handles: OnceCell<Arc<Handles>>,
}

impl Upstreams {
    pub(crate) fn for_serving(state: &State, settings: &Settings) -> Self {
        let handles_file = Some(state.upstream_handles_file());
        Self { handles_file, short_ids: settings.nfs_versions.has(2), handles: OnceCell::new() }
    }

    pub(crate) fn driver(&self, upstream: &Upstream) -> Result<Proxy, String> {
        let handles = self.handles.get().cloned();
        let handles = handles.map_or_else(|| Handles::new(self.handles_file.clone()), Ok)?;
        let Upstream { host, port, path, mount_port } = upstream.clone();
        Ok(Proxy::new(ProxySettings {
            name: upstream.to_string(),
            host,
            port,
            mount_port,
            path,
            handles: Arc::clone(self.handles.get_or_init(|| handles)),
            short_ids: self.short_ids,
        }))
    }
}
