//! The `warpsmith` binary: benchmarks, correctness checks and device information.

// These macros panic on a closed pipe: print through `console`.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod bench;
mod check;
mod console;
mod device;
mod filter;
mod info;

use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Parser;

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
        console::tell(format_args!("error: {error:#}"));
    }
    ExitCode::FAILURE
}

/// Runs one case or row, so that even a panic in it fails it alone.
fn isolated<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("it panicked")))
}
