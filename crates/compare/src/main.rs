//! Measures what docs/performance.md reports. scripts/benchmark starts it, in private namespaces.
//!
//! As in a test, a step that goes wrong panics. That ends its section, and the others still run.

mod counting;
mod report;
mod rig;
mod sections;

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::time::Instant;
use std::{env, fs};

use clap::{Parser, ValueEnum};
use testkit::shell;

use report::page;
use rig::cache;
use sections::{Run, Section};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/performance.md");

/// Measure Tabard, and print the tables of docs/performance.md
#[derive(Parser)]
#[command(bin_name = "scripts/benchmark")]
struct Arguments {
    /// What to measure [default: everything]
    #[arg(value_name = "SECTION")]
    sections: Vec<Section>,
    /// Also put each section's results in its place in docs/performance.md
    #[arg(long)]
    write: bool,
    /// Make few, short and small runs, to see that they work
    #[arg(long)]
    quick: bool,
    /// The `tabard` to measure [default: a release build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The `tabard` that makes the load [default: the one that is measured]
    #[arg(long, value_name = "FILE")]
    generator: Option<PathBuf>,
}

fn main() -> ExitCode {
    if let Ok(job) = env::var(counting::JOB) {
        counting::work_in_guest(&job);
        return ExitCode::SUCCESS;
    }
    if let Some(folder) = env::var_os(cache::EVICT) {
        cache::evict(folder.as_ref());
        return ExitCode::SUCCESS;
    }
    let arguments = Arguments::parse();
    let (1, Some(binary)) = (process::id(), &arguments.binary) else {
        eprintln!("This program needs namespaces of its own: run scripts/benchmark.");
        return ExitCode::from(2);
    };
    shell("ip link set lo up; mount -t tmpfs -o mode=755 tmpfs /run");
    let run = Run {
        binary: private_copy(binary, "tabard"),
        generator: private_copy(arguments.generator.as_ref().unwrap_or(binary), "generator"),
        this_program: private_copy(Path::new("/proc/self/exe"), "compare"),
        quick: arguments.quick,
    };

    let all = Section::value_variants();
    let sections = if arguments.sections.is_empty() { all } else { &arguments.sections };
    let mut status = ExitCode::SUCCESS;
    for &section in sections {
        let start = Instant::now();
        match catch_unwind(|| report_on(section, &run, arguments.write)) {
            Ok(()) => eprintln!("{section} took {} s", start.elapsed().as_secs()),
            Err(_) => {
                eprintln!("{section} failed");
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}

/// A build in the middle of a run must not change what is measured.
fn private_copy(program: &Path, name: &str) -> PathBuf {
    let copy = env::temp_dir().join(name);
    if let Err(error) = fs::copy(program, &copy) {
        eprintln!("cannot read {}: {error}", program.display());
        process::exit(2);
    }
    copy
}

fn report_on(section: Section, run: &Run, write: bool) {
    // The previous section's writes are no part of this one.
    shell("sync --file-system \"$TMPDIR\"");
    let results = section.measure(run);
    let flag = if run.quick { "--quick " } else { "" };
    let text = format!("{}\n{}\n", results.text, page::caption(&format!("{flag}{section}")));
    println!("## {section}\n\n{text}");
    if write {
        page::write(Path::new(PAGE), &section.to_string(), &text, results.chart.as_deref());
    }
}
