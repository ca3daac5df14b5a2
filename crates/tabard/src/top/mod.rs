//! `tabard top`: who is calling the server, and how much.

pub(crate) mod rates;
mod screen;

use std::io::{self, IsTerminal};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use activity::Sample;
use clap::Args;
use serde::{Deserialize, Serialize};

use crate::background;
use crate::control::{Order, Reply};
use crate::failure::{Context, Failure};
use crate::node::server::senseless;
use crate::output::Output;
use crate::settings::Settings;
use crate::tenant::{Aim, is_a_nodes};
use rates::Overview;
use screen::Screen;

/// The server stops counting by user if it is not asked for much longer.
const INTERVAL_SECONDS: RangeInclusive<f64> = 0.1..=60.0;

#[derive(Args, Clone)]
pub(crate) struct Top {
    #[command(flatten)]
    aim: Aim,

    /// Seconds that each report covers
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = interval)]
    interval: Duration,

    /// Print so many reports; 0 means no end [default: a live screen on a terminal, else 1]
    #[arg(long, value_name = "N")]
    count: Option<u64>,
}

/// What the server answers. Rates are the difference between two.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reading {
    pub connections: usize,
    /// With how many connections each has.
    pub connected: Vec<(IpAddr, usize)>,
    pub sample: Sample,
}

fn interval(text: &str) -> Result<Duration, String> {
    let (least, most) = INTERVAL_SECONDS.into_inner();
    let seconds = text.parse().ok().filter(|seconds| INTERVAL_SECONDS.contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or(format!("it must be from {least} to {most}"))
}

pub(crate) fn top(args: &Top, settings: &Settings, output: Output) -> Result<(), Failure> {
    if args.aim.tenant.is_none() && is_a_nodes(&settings.state()?) {
        return Err(Failure::Usage("a node serves no files; name a tenant with --tenant".into()));
    }
    let mut watcher = Watcher::start(args.clone(), settings.clone())?;
    if args.count.is_none() && !output.json && io::stdout().is_terminal() {
        let (tell, texts) = mpsc::channel();
        // The server may be restarting, so a failure is only shown.
        let mut next = move || watcher.next().map_or_else(|it| it.to_string(), |it| it.to_string());
        background::spawn("watcher", move || while tell.send(next()).is_ok() {})?;
        return Screen::open().and_then(|it| it.show(&texts)).context("cannot use the terminal");
    }
    let count = args.count.unwrap_or(1);
    for number in (0..).take_while(|number| count == 0 || *number < count) {
        if number > 0 && !output.json {
            output.print("\n")?;
        }
        output.report(&watcher.next()?)?;
        if screen::has_lost_its_reader() {
            break;
        }
    }
    Ok(())
}

struct Watcher {
    args: Top,
    settings: Settings,
    earlier: Sample,
}

impl Watcher {
    fn start(args: Top, settings: Settings) -> Result<Self, Failure> {
        let watcher = Self { args, settings, earlier: Sample::default() };
        Ok(Self { earlier: watcher.read()?.sample, ..watcher })
    }

    /// Takes one interval.
    fn next(&mut self) -> Result<Overview, Failure> {
        thread::sleep(self.args.interval);
        let reading = self.read()?;
        let overview = Overview::between(&self.earlier, &reading);
        self.earlier = reading.sample;
        Ok(overview)
    }

    fn read(&self) -> Result<Reading, Failure> {
        match self.args.aim.ask(&self.settings, Order::Top)? {
            Reply::Top(reading) => Ok(reading),
            _ => Err(senseless()).context("cannot read the server's rates"),
        }
    }
}
