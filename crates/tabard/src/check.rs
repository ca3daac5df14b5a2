//! `tabard check`: each entry as it takes effect.

mod reading;
mod scratch;
mod source;

use std::path::Path;

use drivers::{Host, HostSettings};
use exports::{Entry, Export, Flavour, Layer, Loaded, Source, spelling};
use rules::{CloakRule, MapRule, Target, Unmapped};
use serde_json::{Value, json};

pub(crate) use self::source::check_source;
use crate::failure::{Context, Failure};
use crate::settings::Settings;
use crate::volumes::Volumes;

const DESCRIPTORS: usize = 256;

/// Opens what a server would, but keeps nothing in the state folder.
pub(crate) fn open_volumes(exports: &[Export], settings: &Settings) -> Result<Volumes, Failure> {
    let state_folder = settings.state().ok().filter(|state| state.is_dir());
    let host =
        Host::new(&HostSettings { descriptors: DESCRIPTORS, state_folder, index_file: None });
    let mut volumes = Volumes::new(host.context("cannot read local files")?);
    volumes.open(exports, settings)?;
    crate::audits::check(exports, &volumes.host)?;
    Ok(volumes)
}

/// What to print, with its final newline. As text it is an exports file with one entry a line, and
/// leaves the warnings to the caller.
pub(crate) fn report(loaded: &Loaded, json: bool) -> String {
    if json {
        let exports: Vec<_> = loaded.exports.iter().map(export).collect();
        return format!("{:#}\n", json!({ "exports": exports, "warnings": loaded.warnings }));
    }
    let mut text = String::new();
    for Export { path, entries, .. } in &loaded.exports {
        for Entry { client, options, .. } in entries {
            text += &format!("{} {client}({options})\n", spelling(path));
        }
    }
    text
}

fn export(export: &Export) -> Value {
    json!({
        "path": path(&export.path),
        "aliases": export.aliases.iter().map(|alias| path(alias)).collect::<Value>(),
        "entries": export.entries.iter().map(entry).collect::<Value>(),
    })
}

fn entry(Entry { client, options, location }: &Entry) -> Value {
    let ids = &options.flavours[0].ids;
    let reading = options.source.reading().cloned().unwrap_or_default();
    let cloak = options.cloak.iter().flat_map(|cloak| cloak.rules());
    json!({
        "client": client.name,
        "location": location,
        "options": {
            "source": match &options.source {
                Source::Local(dir) => path(dir),
                Source::Snapshot { address, .. } => address.clone(),
                other => other.to_string(),
            },
            "mirrors": reading.mirrors,
            "authorities": reading.authorities,
            "serial": reading.serial,
            "layers": options.layers.iter().map(layer).collect::<Value>(),
            "dircache_seconds": options.dircache.as_secs_f64(),
            "audit": options.audit.as_deref().map(path),
            "flavours": options.flavours.iter().map(flavour).collect::<Value>(),
            "xprtsec": options.transports.names().collect::<Value>(),
            "grants": options.grants,
            "anonuid": ids.anon_uid,
            "anongid": ids.anon_gid,
            "range_map": ids.ranges.rules().iter().map(map_rule).collect::<Value>(),
            "unmapped": ids.unmapped.map(|unmapped| match unmapped {
                Unmapped::Squash => "squash",
                Unmapped::Pass => "pass",
                Unmapped::Deny => "deny",
            }),
            "manage_gids": options.manage_gids,
            "cloak_list": cloak.map(cloak_rule).collect::<Value>(),
            "no_client_cache": options.no_client_cache,
            "bandwidth": options.rates.bandwidth.map(|rate| rate.0),
            "operations": options.rates.operations.map(|rate| rate.0),
            "sync": options.sync,
            "crossmnt": options.crossmnt,
            "nohide": options.nohide,
            "mountpoint": options.mountpoint.as_deref().map(path),
            "readdirplus": options.readdirplus,
            "fsid": options.fsid.number,
            "uuid": options.fsid.uuid.map(|uuid| format!("{uuid:032x}")),
            "secure_locks": options.secure_locks,
            "acl": options.acl,
            "casefold": options.flavours[0].casefold,
            "follow_symlinks": options.flavours[0].follow_symlinks,
            "smb": options.smb.as_ref().map(|smb| json!({
                "name": &*smb.name,
                "guest": smb.guest,
                "encrypt": smb.encrypt,
                "casefold": smb.flavours[0].casefold,
                "follow_symlinks": smb.flavours[0].follow_symlinks,
            })),
        },
    })
}

fn layer(layer: &Layer) -> Value {
    match layer {
        Layer::OwnersInXattr => json!({ "owners": "xattr" }),
        Layer::Plugin(it) => json!({ "plugin": path(&it.library), "config": it.config }),
        Layer::Encrypt(passfile) => json!({ "encrypt": path(passfile) }),
    }
}

fn flavour(flavour: &Flavour) -> Value {
    json!({
        "sec": flavour.security.to_string(),
        "read_only": flavour.read_only,
        "secure": flavour.secure,
        "root_squash": flavour.ids.root_squash,
        "all_squash": flavour.ids.all_squash,
    })
}

fn map_rule(&MapRule { kind, low, high, target }: &MapRule) -> Value {
    let (action, target) = match target {
        Target::Map(first) => ("map", json!(first)),
        Target::Squash(id) => ("squash", json!(id)),
        Target::Anonymous => ("squash", json!("anonymous")),
    };
    json!({ "kind": kind.to_string(), "low": low, "high": high, "action": action, "target": target })
}

fn cloak_rule(&CloakRule { kind, show_on_hit, mask, low, high }: &CloakRule) -> Value {
    let mask = format!("{}{mask:03o}", if show_on_hit { '+' } else { '-' });
    json!({ "kind": kind.to_string(), "mask": mask, "low": low, "high": high })
}

/// JSON has only Unicode, so any other path is spelt as in an exports file.
fn path(path: &Path) -> String {
    path.to_str().map_or_else(|| spelling(path).to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#""/my files" -source=mem: 192.0.2.0/24(RW, range_map=id 5 9 map 50,
                              cloak_list=uid +007 50 -1) (all_squash)"#;

    fn load(text: &str) -> Loaded {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        exports::load(&[file.path().into()]).unwrap()
    }

    #[test]
    fn the_text_is_an_exports_file_that_says_the_same() {
        let rest = "anonuid=65534,anongid=65534,sec=sys,sync,source=mem:";
        let expected = format!(
            "/my\\040files 192.0.2.0/24(rw,secure,root_squash,no_all_squash,{rest},\
             range_map=uid 5 9 map 50 gid 5 9 map 50,cloak_list=uid +007 50 -1)\n\
             /my\\040files *(ro,secure,root_squash,all_squash,{rest})\n"
        );
        assert_eq!(report(&load(FILE), false), expected);
        assert_eq!(report(&load(&expected), false), expected);
    }

    #[test]
    fn json_has_structured_options_and_the_warnings() {
        let report: Value = serde_json::from_str(&report(&load(FILE), true)).unwrap();
        assert_eq!(report["exports"][0]["path"], "/my files");
        let options = &report["exports"][0]["entries"][0]["options"];
        assert_eq!(options["flavours"][0]["read_only"], false);
        let rule = json!({ "kind": "gid", "low": 5, "high": 9, "action": "map", "target": 50 });
        assert_eq!(options["range_map"][1], rule);
        assert_eq!(options["cloak_list"][0]["mask"], "+007");
        let last = report["warnings"].as_array().unwrap().last().unwrap();
        assert_eq!((&last["severity"], &last["location"]["line"]), (&json!("warning"), &json!(2)));
    }
}
