//! The rates between two readings, and their table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use activity::{MAX_CALLERS, MAX_NAME_BYTES, Protocol, Sample, Totals, Traffic};
use indicatif::HumanBytes;
use serde::Serialize;

use super::Reading;
use crate::layout::write_table;

const HEADS: [&str; 10] = [
    "CLIENT",
    "CONNS",
    "USER",
    "PROTOCOL",
    "CALLS/S",
    "ERRORS/S",
    "READ/S",
    "WRITTEN/S",
    "MEAN MS",
    "EXPORT",
];
const MAX_USER_CHARS: usize = 32;

#[derive(Serialize)]
pub(crate) struct Overview {
    seconds: f64,
    connections: usize,
    total: Rates,
    /// The busiest first.
    clients: Vec<Row>,
    /// Of the callers that the server had no room to tell apart.
    others: Rates,
}

/// A client that is connected and has made no call has no user, protocol or export.
#[derive(Serialize)]
struct Row {
    client: IpAddr,
    connections: usize,
    user: Option<String>,
    protocol: Option<Protocol>,
    export: Option<String>,
    #[serde(flatten)]
    rates: Rates,
}

#[derive(Default, Serialize)]
struct Rates {
    calls_per_second: f64,
    errors_per_second: f64,
    read_bytes_per_second: f64,
    written_bytes_per_second: f64,
    mean_seconds: Option<f64>,
}

impl Overview {
    /// A tenant's readings may hold any numbers.
    pub(crate) fn between(earlier: &Sample, now: &Reading) -> Self {
        let (blank, later) = (Sample::default(), &now.sample);
        let earlier = if earlier.sheet == later.sheet { earlier } else { &blank };
        let seconds = later.micros.saturating_sub(earlier.micros).max(1) as f64 / 1e6;
        let before: BTreeMap<_, _> =
            earlier.callers.iter().map(|it| (key(it), it.totals)).collect();
        let connected: BTreeMap<_, _> = now.connected.iter().take(MAX_CALLERS).copied().collect();

        let others = combine(later.others, earlier.others, u64::saturating_sub);
        let (mut total, mut clients) = (others, Vec::new());
        for caller in later.callers.iter().take(2 * MAX_CALLERS) {
            let before = before.get(&key(caller)).copied().unwrap_or_default();
            let added = combine(caller.totals, before, u64::saturating_sub);
            total = combine(total, added, u64::saturating_add);
            let connections = connected.get(&caller.client).copied().unwrap_or(0);
            // An idle user stays in view while the client is there, unless it only logged in.
            if added.calls > 0 || (connections > 0 && !caller.export.is_empty()) {
                clients.push(Row {
                    client: caller.client,
                    connections,
                    user: Some(caller.user.clone()),
                    protocol: Some(caller.protocol),
                    export: Some(caller.export.clone()).filter(|export| !export.is_empty()),
                    rates: Rates::of(added, seconds),
                });
            }
        }
        let listed: BTreeSet<_> = clients.iter().map(|row| row.client).collect();
        for (client, connections) in connected.into_iter().filter(|it| !listed.contains(&it.0)) {
            let (user, protocol, export, rates) = Default::default();
            clients.push(Row { client, connections, user, protocol, export, rates });
        }
        clients.sort_by(|a, b| {
            let busier = b.rates.calls_per_second.total_cmp(&a.rates.calls_per_second);
            busier.then_with(|| (a.client, &a.user, &a.export).cmp(&(b.client, &b.user, &b.export)))
        });
        let (total, others) = (Rates::of(total, seconds), Rates::of(others, seconds));
        Self { seconds, connections: now.connections, total, clients, others }
    }
}

fn key(caller: &Traffic) -> (IpAddr, &str, Protocol, &str) {
    (caller.client, &caller.user, caller.protocol, &caller.export)
}

fn combine(a: Totals, b: Totals, how: fn(u64, u64) -> u64) -> Totals {
    Totals {
        calls: how(a.calls, b.calls),
        errors: how(a.errors, b.errors),
        nanos: how(a.nanos, b.nanos),
        bytes_read: how(a.bytes_read, b.bytes_read),
        bytes_written: how(a.bytes_written, b.bytes_written),
    }
}

impl Rates {
    fn of(added: Totals, seconds: f64) -> Self {
        Self {
            calls_per_second: added.calls as f64 / seconds,
            errors_per_second: added.errors as f64 / seconds,
            read_bytes_per_second: added.bytes_read as f64 / seconds,
            written_bytes_per_second: added.bytes_written as f64 / seconds,
            mean_seconds: added.nanos.checked_div(added.calls).map(|nanos| nanos as f64 / 1e9),
        }
    }

    /// A line of the table, with these between `who` and `export`.
    fn cells(&self, who: [&str; 4], export: &str) -> Vec<String> {
        #[expect(clippy::cast_possible_truncation, reason = "the fraction is not shown")]
        let bytes = |rate: f64| HumanBytes(rate as u64).to_string();
        let rates = [
            format!("{:.1}", self.calls_per_second),
            format!("{:.1}", self.errors_per_second),
            bytes(self.read_bytes_per_second),
            bytes(self.written_bytes_per_second),
            self.mean_seconds.map_or("-".into(), |mean| format!("{:.3}", mean * 1e3)),
        ];
        who.map(String::from).into_iter().chain(rates).chain([export.into()]).collect()
    }
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.total.cells(["all", &self.connections.to_string(), "", ""], "");
        let mut rows = vec![HEADS.map(String::from).into(), total];
        if self.others.calls_per_second > 0.0 {
            rows.push(self.others.cells(["others", "", "", ""], ""));
        }
        for Row { client, connections, user, protocol, export, rates } in &self.clients {
            let user = format!("{:.MAX_USER_CHARS$}", user.as_deref().unwrap_or("-"));
            let protocol = protocol.map_or("-", Protocol::name);
            let (client, connections) = (client.to_string(), connections.to_string());
            // A tenant may send a name of any length.
            let export = format!("{:.MAX_NAME_BYTES$}", export.as_deref().unwrap_or("-"));
            rows.push(rates.cells([&client, &connections, &user, protocol], &export));
        }
        write_table(f, &rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(sheet: u64, seconds: u64, calls: [u64; 2]) -> Sample {
        let caller = |(user, calls): (&str, u64)| Traffic {
            client: [192, 0, 2, 1].into(),
            user: user.into(),
            protocol: Protocol::Smb,
            export: "/a".into(),
            totals: Totals {
                calls,
                nanos: calls * 500_000,
                bytes_read: calls << 10,
                ..Totals::default()
            },
        };
        let callers = ["alice", "bob"].into_iter().zip(calls).map(caller).collect();
        Sample { sheet, micros: seconds * 1_000_000, callers, others: Totals::default() }
    }

    fn table(earlier: &Sample, sample: Sample) -> String {
        let connected = vec![([192, 0, 2, 1].into(), 2), ([192, 0, 2, 9].into(), 1)];
        Overview::between(earlier, &Reading { connections: 3, connected, sample }).to_string()
    }

    #[test]
    fn rates_are_differences_unless_the_counting_has_begun_anew() {
        let earlier = sample(1, 8, [100, 100]);
        assert_eq!(
            table(&earlier, sample(1, 10, [102, 120])),
            "\
CLIENT     CONNS  USER   PROTOCOL  CALLS/S  ERRORS/S  READ/S     WRITTEN/S  MEAN MS  EXPORT
all        3                       11.0     0.0       11.00 KiB  0 B        0.500
192.0.2.1  2      bob    smb       10.0     0.0       10.00 KiB  0 B        0.500    /a
192.0.2.1  2      alice  smb       1.0      0.0       1.00 KiB   0 B        0.500    /a
192.0.2.9  1      -      -         0.0      0.0       0 B        0 B        -        -
"
        );
        assert!(table(&earlier, sample(2, 2, [0, 14])).contains("bob    smb       7.0 "));
    }

    #[test]
    fn a_tenants_long_names_are_cut() {
        let mut later = sample(1, 1, [1, 1]);
        let caller = &mut later.callers[0];
        (caller.user, caller.export) = ("y".repeat(1 << 16), "z".repeat(1 << 16));
        let text = table(&Sample::default(), later);
        let shown = ['y', 'z'].map(|letter| text.matches(letter).count());
        assert_eq!(shown, [MAX_USER_CHARS, MAX_NAME_BYTES]);
    }
}
