//! `warpsmith bench`.

mod chart;
mod cublas;
mod inputs;
mod measure;
mod output;
mod random;
mod report;
mod rows;
mod timing;
mod workload;

use std::collections::HashMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use warpsmith::{Device, DeviceKind};

use self::cublas::Cublas;
use self::report::{DRIVER_COPY, PYTORCH, Row, TABLE_HEADER};
use self::workload::{Workload, is_memory_bound};
use crate::console::{Stdout, markdown, plain, progress_bar, tell};
use crate::device::{Choice, describe};
use crate::{filter, isolated};

#[derive(clap::Args)]
pub struct Options {
    /// Run only the rows whose "op name dtype" has all these words; commas separate alternatives
    filter: Option<String>,
    /// best, cuda, cuda:N, sim or cpu
    #[arg(long, default_value = "best")]
    device: Choice,
    /// A JSON list of problems, in place of the built-in one
    #[arg(long, value_name = "FILE")]
    workloads: Option<PathBuf>,
    /// Run this many bf16 matmuls of random shapes, in place of a list
    #[arg(long, value_name = "COUNT", conflicts_with = "workloads")]
    random: Option<u16>,
    /// Draw the random shapes from the linear layers of transformers, in f16 and bf16
    #[arg(long, requires = "random")]
    layers: bool,
    /// The seed of the random shapes
    #[arg(long, default_value_t = 1, requires = "random")]
    seed: u64,
    /// Timed replays per row [default: 5 to 15, fewer for slow rows]
    #[arg(long)]
    rounds: Option<NonZero<u16>>,
    /// PyTorch's GPU times, from benches/pytorch.py, for the rows that have no other peer
    #[arg(long, value_name = "FILE")]
    peers: Option<PathBuf>,
    /// Report the results that --json wrote to this file, and run nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["device", "workloads", "random", "rounds"])]
    load: Option<PathBuf>,
    /// Write the results as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Draw the speed-ups as an SVG chart
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

impl Options {
    fn stdout(&self) -> Stdout {
        Stdout { has_other_results: self.json.is_some() || self.chart.is_some() }
    }

    /// `--json` may replace the file of `--load`, which merges peers into it.
    fn ensure_outputs_are_writable(&self) -> Result<()> {
        let (workloads, peers) = (("--workloads", &self.workloads), ("--peers", &self.peers));
        let (json, load) = (("--json", &self.json), ("--load", &self.load));
        output::ensure_writable(json, &[workloads, peers])?;
        output::ensure_writable(("--chart", &self.chart), &[workloads, peers, load, json])
    }
}

pub fn run(options: &Options) -> Result<()> {
    options.ensure_outputs_are_writable()?;
    let pytorch_us = options.peers.as_deref().map(read_peers).transpose()?.unwrap_or_default();
    let mut table = Table { pytorch_us, ceiling_gbps: None, rows: Vec::new() };
    let failures = match &options.load {
        Some(path) => reload(path, options, &mut table).map(|()| 0)?,
        None => measure_all(options, &mut table)?,
    };
    // With nothing to report, earlier results stay as they are.
    if !table.rows.is_empty() {
        write_results(&table.rows, options)?;
    }
    ensure!(failures == 0, "{failures} of {} rows failed", failures + table.rows.len());
    Ok(())
}

fn write_results(rows: &[Row], options: &Options) -> Result<()> {
    if let Some(path) = &options.json {
        let lines = rows.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        output::write(path, &format!("[\n{}\n]\n", lines.join(",\n")))?;
    }
    report::summary(rows).iter().try_for_each(|line| options.stdout().line(line))?;
    if let Some(path) = &options.chart {
        output::write(path, &format!("{}\n", chart::draw(rows)?))?;
    }
    Ok(())
}

/// Each row's time, by its title.
fn read_peers(path: &Path) -> Result<HashMap<String, f64>> {
    let mut times = HashMap::new();
    for row in rows::read::<Row>(path)? {
        let (title, path) = (row.title(), path.display());
        if *times.entry(title.clone()).or_insert(row.us) != row.us {
            tell(format_args!("warning: {path}: {title} has several times, and the first counts"));
        }
    }
    Ok(times)
}

/// Times each chosen workload, and returns how many failed.
fn measure_all(options: &Options, table: &mut Table) -> Result<usize> {
    let device = options.device.open()?;
    ensure!(
        options.peers.is_none() || is_gpu(&device),
        "--peers has GPU times, which cannot be set beside {}",
        describe(&device)
    );
    let workloads = choose_workloads(options, is_gpu(&device))?;
    let mut title = describe(&device);
    let mut cublas = None;
    if is_gpu(&device) && workloads.iter().any(|workload| workload.op == "matmul") {
        let loaded = Cublas::load(&device);
        cublas = loaded.inspect_err(|error| tell(format_args!("No peer: {error:#}"))).ok();
        title.extend(cublas.as_ref().map(|cublas| format!(", beside {cublas}")));
    }
    let out = options.stdout();
    [&title, ""].into_iter().chain(TABLE_HEADER).try_for_each(|line| out.line(line))?;

    let progress = progress_bar(workloads.len())?;
    let rounds = options.rounds.map(|rounds| rounds.get().into());
    let mut failures = 0;
    for workload in &workloads {
        progress.set_message(plain(workload));
        let line = match isolated(|| measure::row(workload, &device, cublas.as_ref(), rounds)) {
            Ok(row) if workload.implicit => table.relate(row).table_line(),
            Ok(row) => {
                let row = table.relate(row);
                table.rows.push_mut(row).table_line()
            }
            Err(error) if workload.implicit => {
                progress.suspend(|| tell(format_args!("No ceiling: {error:#}")));
                progress.inc(1);
                continue;
            }
            Err(error) => {
                failures += 1;
                // An error sets what it quotes as code, in which only a bar is still markup.
                let cause = format!("{error:#}").replace('|', r"\|");
                format!("FAILED {}: {cause}", markdown(workload))
            }
        };
        progress.suspend(|| out.line(line))?;
        progress.inc(1);
    }
    Ok(failures)
}

fn reload(path: &Path, options: &Options, table: &mut Table) -> Result<()> {
    let mut rows: Vec<Row> = rows::read(path)?;
    if options.peers.is_some() {
        rows = rows.into_iter().map(|row| table.relate(row)).collect();
    }
    rows.retain(|row| filter::matches(options.filter.as_deref(), &row.title()));
    ensure!(!rows.is_empty(), "there are no rows to report");
    let mut lines =
        TABLE_HEADER.map(String::from).into_iter().chain(rows.iter().map(Row::table_line));
    lines.try_for_each(|line| options.stdout().line(line))?;
    table.rows = rows;
    Ok(())
}

fn choose_workloads(options: &Options, on_gpu: bool) -> Result<Vec<Workload>> {
    let (built_in, largest) = match on_gpu {
        true => (include_str!("../../workloads/gpu.json"), 8192),
        false => (include_str!("../../workloads/cpu.json"), 512),
    };
    let mut workloads: Vec<Workload> = match (&options.workloads, options.random) {
        (Some(path), _) => rows::read(path)?,
        (_, Some(count)) if options.layers => random::layers(count.into(), largest, options.seed)?,
        (_, Some(count)) => random::matmuls(count.into(), largest, options.seed)?,
        _ => rows::parse(built_in)?,
    };
    let chosen =
        |workload: &Workload| filter::matches(options.filter.as_deref(), &workload.to_string());
    let needs_ceiling = on_gpu && workloads.iter().any(|w| chosen(w) && is_memory_bound(&w.op));
    if needs_ceiling && !workloads.iter().any(Workload::is_ceiling) {
        workloads.push(Workload::implicit_ceiling());
    }
    workloads.retain(|workload| chosen(workload) || workload.is_ceiling() && needs_ceiling);
    workloads.sort_by_key(|workload| !workload.is_ceiling());
    ensure!(!workloads.is_empty(), "there are no rows to run");
    for workload in workloads.iter().filter(|workload| workload.family().is_some()) {
        for field in workload.ignored_fields() {
            tell(format_args!("warning: {workload}: ignoring the field `{field}`"));
        }
    }
    Ok(workloads)
}

/// The rows so far, each related to its peer and to the memory ceiling.
struct Table {
    pytorch_us: HashMap<String, f64>,
    ceiling_gbps: Option<f64>,
    rows: Vec<Row>,
}

impl Table {
    /// Sets `row` beside its peer and the ceiling, or takes the ceiling from it.
    fn relate(&mut self, mut row: Row) -> Row {
        let pytorch_us = self.pytorch_us.get(&row.title()).copied();
        if row.peer_us.is_none() || row.peer.as_deref() == Some(PYTORCH) {
            (row.peer, row.peer_us) = (pytorch_us.map(|_| PYTORCH.into()), pytorch_us);
        }
        // An empty row moves no bytes, and says nothing about bandwidth.
        if row.gbps > 0.0 {
            // Only a GPU has a ceiling: a CPU's rows fit its cache, and its stream times page faults.
            if row.peer.as_deref() == Some(DRIVER_COPY) {
                // Whoever moves the bytes fastest sets the ceiling, so a slow kernel cannot lower it.
                let fastest_us =
                    [row.peer_us, pytorch_us].into_iter().flatten().fold(row.us, f64::min);
                self.ceiling_gbps = Some(row.gbps * row.us / fastest_us);
            } else if let Some(ceiling) = self.ceiling_gbps.filter(|_| is_memory_bound(&row.op)) {
                row.of_ceiling = Some(row.gbps / ceiling);
            }
        }
        row
    }
}

fn is_gpu(device: &Device) -> bool {
    device.info().kind == DeviceKind::Cuda
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::Command;

    /// The operation of each row that would run, and whether the row is implicit.
    fn chosen(arguments: &[&str], on_gpu: bool) -> Vec<(String, bool)> {
        let command = Command::parse_from([&["warpsmith", "bench"], arguments].concat());
        let Command::Bench(options) = command else { unreachable!() };
        let workloads = choose_workloads(&options, on_gpu).unwrap();
        workloads.into_iter().map(|workload| (workload.op, workload.implicit)).collect()
    }

    #[test]
    fn a_gpu_measures_the_ceiling_for_memory_bound_rows() {
        let row = |op: &str, implicit| (op.to_owned(), implicit);
        let no_stream = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/cpu.json");
        let exp = ["exp f32", "--workloads", no_stream];
        assert_eq!(chosen(&exp, true), [row("stream", true), row("exp", false)]);
        assert_eq!(chosen(&exp, false), [row("exp", false)]);
        assert_eq!(chosen(&["exp flat f32"], true), [row("stream", false), row("exp", false)]);
        assert_eq!(chosen(&["--random", "1"], true), [row("matmul", false)]);
        assert_eq!(chosen(&["decode", "--random", "4", "--layers"], true).len(), 2);
    }
}
