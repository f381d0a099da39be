//! The `warpsmith` binary: benchmarks, correctness checks and device information.

mod bench;
mod check;
mod device;
mod filter;
mod info;

use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// GPU kernels in pure Rust: measure them, check them, and see what they run on.
#[derive(Parser)]
#[command(name = "warpsmith", version)]
enum Command {
    /// Time operations, beside cuBLAS where it can be loaded, and check each result
    Bench(bench::Options),
    /// Check operations against the f64 reference, or run case files
    Check(check::Options),
    /// Show the devices, the driver and the kernel tier
    Info,
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Bench(options) => bench::run(&options),
        Command::Check(options) => check::run(&options),
        Command::Info => info::run(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
        eprintln!("error: {error:#}");
    }
    ExitCode::FAILURE
}

/// A progress bar, which shows only on a terminal.
fn progress_bar(len: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?;
    Ok(ProgressBar::new(len as u64).with_style(style).with_finish(ProgressFinish::AndClear))
}

/// Runs one case or row, so that even a panic in it fails it alone.
fn isolated<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("it panicked")))
}
