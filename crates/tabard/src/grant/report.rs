//! What `tabard grant` prints.

use std::fmt::{self, Display, Formatter};

use grants::{Added, Grant, Moment, Removed, Term};
use serde::Serialize;

use crate::layout::joined;

#[derive(Serialize)]
pub(super) struct Report<T>(pub T);

#[derive(Serialize)]
pub(super) struct Listing {
    pub grants: Vec<Grant>,
}

impl Display for Report<Added> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Added { job, uid, clients, expires_ms } = &self.0;
        write!(f, "job {job} admits uid {uid} from {} for {}", count(*clients), left(*expires_ms))
    }
}

impl Display for Report<Removed> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Removed { job, removed: 0 } => write!(f, "job {job} had nothing to remove"),
            Removed { job, removed } => write!(f, "job {job} has ended on {}", count(*removed)),
        }
    }
}

impl Display for Listing {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.grants.is_empty() {
            return write!(f, "no grants");
        }
        writeln!(f, "{:20} {:>10}  {:16} CLIENTS", "JOB", "UID", "LEFT")?;
        for Grant { job, uid, terms } in &self.grants {
            for Term { expires_ms, clients } in terms {
                writeln!(
                    f,
                    "{job:20} {uid:10}  {:16} {}",
                    left(*expires_ms),
                    joined(clients, " ")
                )?;
            }
        }
        Ok(())
    }
}

fn count(clients: usize) -> String {
    format!("{clients} client{}", if clients == 1 { "" } else { "s" })
}

fn left(end: Moment) -> String {
    let all = end.saturating_sub(grants::now()).div_ceil(1000);
    let parts =
        [(all / 86_400, 'd'), (all / 3600 % 24, 'h'), (all / 60 % 60, 'm'), (all % 60, 's')];
    let shown = parts.into_iter().filter(|&(number, unit)| number > 0 || (all, unit) == (0, 's'));
    shown.map(|(number, unit)| format!("{number}{unit}")).collect()
}
