//! Making sure that etcd and the shared file system are those of one cluster.
//!
//! Two clusters on one file system would each run its tenants. So would one whose etcd had been
//! emptied, beside the nodes that have not heard of that.

use std::path::Path;
use std::{fs, io};

use super::Cluster;
use super::etcd::{Etcd, Op};
use super::schema::{self, Charter, FORMAT};
use crate::disk::write_durably;
use crate::errors::{Step, refusal, unless_absent};

const FILE: &str = "cluster.json";

/// That of the cluster whose volumes are in `top`. If there is none, it is founded.
pub(super) fn find(etcd: &Etcd, top: &Path) -> io::Result<Charter> {
    let path = top.join(FILE);
    if let Some(charter) = read(&path)? {
        return Ok(charter);
    }
    let key = schema::charter();
    etcd.change(&[key.is_as(None)], &[key.put(&Charter { format: FORMAT, id: super::random()? })])?;
    let [charter, members] = etcd.read([key.get(), Op::Count(schema::MEMBERS.into())])?;
    let charter = charter.one::<Charter>()?.ok_or_else(|| io::Error::other("etcd was emptied"))?;
    check_format(charter.value)?;
    if members.count == 0 {
        let draft = path.with_extension(super::random()?.to_string());
        write_durably(&path, &draft, &serde_json::to_vec(&charter.value)?)
            .step(format_args!("write {path:?}"))?;
    }
    read(&path)?.ok_or_else(|| {
        refusal(format!("{top:?} does not hold this cluster's volumes; is it mounted?"))
    })
}

fn read(path: &Path) -> io::Result<Option<Charter>> {
    let read = || {
        let Some(json) = unless_absent(fs::read(path))? else { return Ok(None) };
        let charter = serde_json::from_slice(&json)?;
        check_format(charter).map(|()| Some(charter))
    };
    read().step(format_args!("read {path:?}"))
}

fn check_format(Charter { format, .. }: Charter) -> io::Result<()> {
    let why = || {
        refusal(format!("the cluster has format {format}, and this version reads only {FORMAT}"))
    };
    (format == FORMAT).then_some(()).ok_or_else(why)
}

impl Cluster {
    pub(super) fn check_charter(&self, in_etcd: Option<Charter>) -> io::Result<()> {
        in_etcd.map_or(Ok(()), check_format)?;
        let top = self.backend.path();
        let why = || {
            refusal(format!(
                "the volumes in {top:?} belong to a cluster that this etcd does not know; check \
                 --cluster and --etcd-prefix, or restore etcd"
            ))
        };
        (in_etcd == Some(self.charter)).then_some(()).ok_or_else(why)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_read_and_a_later_one_is_refused_and_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, r#"{"format":1,"id":7}"#).unwrap();
        assert_eq!(read(file.path()).unwrap(), Some(Charter { format: 1, id: 7 }));
        let later = r#"{"format":2,"novelty":true}"#;
        fs::write(&file, later).unwrap();
        let refusal = read(file.path()).unwrap_err().to_string();
        assert!(refusal.contains("has format 2, and this version reads only 1"), "{refusal}");
        assert_eq!(fs::read_to_string(&file).unwrap(), later);
    }
}
