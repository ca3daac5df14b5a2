//! The medians of the turns, and what they make of the targets.

use super::Contender::{self, Ganesha, Scp, Tabard};
use super::transfers::Protection::{Krb5, Krb5i, Krb5p, Sys, Tls};
use super::transfers::{Sample, Turn};
use super::{CONTENDERS, Turns};
use crate::report::numbers::{figure, median, verdict, whole};
use crate::report::table::Table;

/// The least that one contender's rate should be, over another's.
struct Goal {
    label: &'static str,
    pair: [Contender; 2],
    least: f64,
    large_only: bool,
}

const fn goal(label: &'static str, pair: [Contender; 2], least: f64) -> Goal {
    Goal { label, pair, least, large_only: false }
}

const GOALS: [Goal; 4] = [
    Goal { large_only: true, ..goal("krb5 over sys", [Tabard(Krb5), Tabard(Sys)], 0.9) },
    goal("krb5i over Ganesha's", [Tabard(Krb5i), Ganesha(Krb5i)], 1.3),
    goal("krb5p over Ganesha's", [Tabard(Krb5p), Ganesha(Krb5p)], 1.3),
    goal("TLS over krb5p", [Tabard(Tls), Tabard(Krb5p)], 2.0),
];

pub(super) fn figures(turns: &Turns) -> Table<7> {
    let cpu = "Server CPU, ms";
    let mut table = Table::new(["", "Write", cpu, "Read, warm", cpu, "Read, cold", cpu]);
    for contender in CONTENDERS {
        let name = match contender {
            Tabard(protection) => format!("Tabard, {protection}"),
            Ganesha(protection) => format!("Ganesha, {protection}"),
            Scp => "scp".into(),
        };
        let Turn { write, warm, cold } = medians(turns, contender);
        let [[a, b], [c, d], [e, f]] =
            [write, warm, cold].map(|sample| [sample.rate, sample.server_cpu_ms].map(whole));
        table.add([name, a, b, c, d, e, f]);
    }
    table
}

pub(super) fn targets(large: &Turns, small: &Turns) -> Table<8> {
    let mut table = Table::new([
        "",
        "Target",
        "Large, write",
        "Large, warm read",
        "Met",
        "Small, write",
        "Small, warm read",
        "Met",
    ]);
    for goal in &GOALS {
        let ([a, b, met], [c, d, met_too]) = (goal.judge(large), goal.judge(small));
        let met_too = if goal.large_only { String::new() } else { met_too };
        table.add([goal.label.into(), goal.least.to_string(), a, b, met, c, d, met_too]);
    }
    table
}

impl Goal {
    /// The ratios for writing and for reading, and whether both are enough.
    fn judge(&self, turns: &Turns) -> [String; 3] {
        let [ours, other] = self.pair.map(|contender| medians(turns, contender));
        let (write, read) = (ours.write.rate / other.write.rate, ours.warm.rate / other.warm.rate);
        [figure(write), figure(read), verdict(write.min(read) >= self.least)]
    }
}

fn medians(turns: &Turns, contender: Contender) -> Turn {
    let of = |part: fn(&Turn) -> Sample| {
        let samples = turns.iter().filter(|(who, _)| *who == contender).map(|(_, turn)| part(turn));
        Sample {
            rate: median(samples.clone().map(|sample| sample.rate)),
            server_cpu_ms: median(samples.map(|sample| sample.server_cpu_ms)),
        }
    };
    Turn { write: of(|turn| turn.write), warm: of(|turn| turn.warm), cold: of(|turn| turn.cold) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turn(contender: Contender, write: f64, warm: f64) -> (Contender, Turn) {
        let [write, warm, cold] =
            [write, warm, 1.0].map(|rate| Sample { rate, server_cpu_ms: 0.0 });
        (contender, Turn { write, warm, cold })
    }

    #[test]
    fn a_target_needs_the_medians_of_both_writing_and_reading() {
        let goal = goal("", [Tabard(Tls), Tabard(Krb5p)], 2.0);
        let mut turns = vec![turn(Tabard(Krb5p), 10.0, 20.0), turn(Ganesha(Krb5p), 1.0, 1.0)];
        turns.extend([1.0, 30.0, 900.0].map(|write| turn(Tabard(Tls), write, 40.0)));
        assert_eq!(goal.judge(&turns), ["3.00", "2.00", "yes"]);
        turns[0] = turn(Tabard(Krb5p), 10.0, 25.0);
        assert_eq!(goal.judge(&turns), ["3.00", "1.60", "**no**"]);
        turns[0] = turn(Tabard(Krb5p), 20.0, 10.0);
        assert_eq!(goal.judge(&turns), ["1.50", "4.00", "**no**"]);
    }
}
