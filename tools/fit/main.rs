//! Fits the planner's cost models to a GPU. `README.md` beside this file has the steps.

mod draw;
mod fit;
mod pins;
mod regret;
mod samples;
mod shape;
mod table;
mod timing;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use warpsmith::{Arch, Device, tuning};

use samples::{Role, Sample};
use table::Table;

#[derive(Parser)]
#[command(about = "Times every plan of matmul and the convolutions, and fits their cost models")]
enum Command {
    /// Time every plan of random shapes on the first GPU
    Time {
        /// Where the times go, a line for each shape
        timings: PathBuf,
        /// When to stop drawing shapes
        #[arg(long, default_value_t = 180)]
        seconds: u64,
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// Draw a sixth of the shapes for the tiers below the card's own
        #[arg(long)]
        lower_tiers: bool,
        /// Draw only matmuls, or only convolutions
        #[arg(long, value_parser = ["matmul", "convolution"])]
        family: Option<String>,
        /// First time the rows of this `warpsmith bench` file. They count more in the fit
        #[arg(long)]
        workloads: Vec<PathBuf>,
    },
    /// Fit the constants to those times, and compare the old ones with the new; needs no GPU
    Solve {
        #[arg(required = true)]
        timings: Vec<PathBuf>,
        /// The table to start from
        #[arg(long, default_value = table::SHIPPED)]
        table: PathBuf,
        /// Put the new constants in that table
        #[arg(long)]
        write: bool,
        /// How strongly each constant is held to its old value
        #[arg(long, default_value_t = 0.2)]
        stiffness: f64,
        /// Fit only these rows, or these constants as ROW.COLUMN, and hold the rest
        #[arg(long, value_delimiter = ',')]
        only: Vec<String>,
    },
    /// Record the plans that the tests pin
    Pin,
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Time { timings, seconds, seed, lower_tiers, family, workloads } => {
            let device = Device::cuda(0)?;
            let own = tuning::limits(&device).context("the device is not a GPU")?.arch;
            let lower = Arch::ALL.iter().copied().filter(|&arch| lower_tiers && arch < own);
            let drawn = draw::shapes(seed, own, lower.collect());
            let drawn = drawn
                .filter(|(_, shape)| family.as_ref().is_none_or(|family| shape.family() == family));
            let listed = workloads.iter().map(|path| shape::read_workloads(path));
            let listed = listed.collect::<Result<Vec<_>>>()?.concat();
            timing::record(&device, listed, drawn, Duration::from_secs(seconds), &timings)
        }
        Command::Solve { timings, table: path, write, stiffness, only } => {
            ensure!(stiffness >= 0.0, "the stiffness is {stiffness}; it must not be negative");
            let (section, samples) = samples::read(&timings)?;
            let mut table = Table::read(&path)?;
            let old = table.constants(&section)?;
            let fitted: Vec<&Sample> =
                samples.iter().filter(|sample| sample.role != Role::HeldOut).collect();
            ensure!(
                fitted.iter().any(|sample| sample.role == Role::Fitted),
                "{timings:?} hold no random shape to fit to"
            );
            let new = fit::fit(&fitted, &old, &old.part(&only)?, stiffness);
            print!("{}", regret::report(&samples, &old.costs(), &new.costs()));
            if write {
                table.set(&section, &new);
                table.write(&path)?;
            }
            Ok(())
        }
        Command::Pin => pins::write(),
    }
}
