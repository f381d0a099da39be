//! `warpsmith check`: the generated matrix, or case files.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use warpsmith::{Device, NewFile, SafetensorsWriter};
use warpsmith_check::conformance::{Probe, probes};
use warpsmith_check::{Case, CaseFiles, Outcome, backends, case_files, matrix, with_tensor};

use crate::console::{Stdout, plain, progress_bar, tell};
use crate::device::{Choice, describe, simulated_tier};
use crate::{filter, isolated};

#[derive(clap::Args)]
pub struct Options {
    /// Case files, or folders of them; without any, a generated matrix of cases runs
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// best, cuda, cuda:N, sim or cpu
    #[arg(long, default_value = "best")]
    device: Choice,
    /// Write each result as the tensor `out` of DIR/<the case's file name>
    #[arg(long, value_name = "DIR", requires = "paths")]
    save: Option<PathBuf>,
    /// Run only the cases whose names have all these words; commas separate alternatives
    #[arg(long, short)]
    filter: Option<String>,
    /// Run this many cases at once
    #[arg(long, short, default_value = "1")]
    jobs: NonZero<usize>,
    /// List the matrix's passing cases too
    #[arg(long, short)]
    verbose: bool,
}

/// A name, and how to check it.
type Job<'a> = (String, Box<dyn Fn(&Device) -> Result<Outcome> + Sync + 'a>);

pub fn run(options: &Options) -> Result<()> {
    let generated = options.paths.is_empty();
    let device = match options.device {
        Choice::Sim if generated => backends::small_sim(simulated_tier()?),
        choice => choice.open()?,
    };
    let jobs = if generated { matrix_jobs(&device, options) } else { file_jobs(options)? };
    ensure!(!jobs.is_empty(), "there are no cases to run");

    let out = Stdout { has_other_results: options.save.is_some() };
    let progress = progress_bar(jobs.len())?;
    let [next, refused, failed] = [0; 3].map(AtomicUsize::new);
    let work = || -> Result<()> {
        while let Some((name, check)) = jobs.get(next.fetch_add(1, Relaxed)) {
            progress.set_message(plain(name));
            let outcome = isolated(|| check(&device));
            let line = match &outcome {
                Ok(Outcome::Right(accuracy)) => format!("ok       {name}: {accuracy}"),
                Ok(Outcome::Conforms(digest)) => format!("ok       {name}: {digest:016x}"),
                Ok(Outcome::Refused(why)) => {
                    refused.fetch_add(1, Relaxed);
                    format!("refused  {name}: {why}")
                }
                Err(error) => {
                    failed.fetch_add(1, Relaxed);
                    format!("FAILED   {name}: {error:#}")
                }
            };
            if outcome.is_err() || options.verbose || !generated {
                progress.suspend(|| out.line(line))?;
            }
            progress.inc(1);
        }
        Ok(())
    };
    thread::scope(|scope| {
        for _ in 1..options.jobs.get().min(jobs.len()) {
            scope.spawn(work);
        }
        work()
    })?;
    progress.finish_and_clear();

    let (refused, failed) = (refused.into_inner(), failed.into_inner());
    let (right, device) = (jobs.len() - refused - failed, describe(&device));
    out.line(format!("{device}: {right} right, {refused} rightly refused, {failed} failed"))?;
    ensure!(failed == 0, "{failed} of {} cases failed", jobs.len());
    Ok(())
}

/// The conformance probes of the device's tier, if it runs kernels, then every operation's cases.
fn matrix_jobs(device: &Device, options: &Options) -> Vec<Job<'static>> {
    let job =
        |case: Case| -> Job { (case.to_string(), Box::new(move |device| case.check(device))) };
    let probe_job =
        |probe: Probe| -> Job { (probe.name.clone(), Box::new(move |device| probe.check(device))) };
    let arch = device.info().arch;
    let probes = probes().into_iter().filter(|probe| arch.is_some_and(|arch| probe.runs_on(arch)));
    let jobs = probes.map(probe_job).chain(matrix::for_device(device).into_iter().map(job));
    jobs.filter(|(name, _)| filter::matches(options.filter.as_deref(), name)).collect()
}

fn file_jobs(options: &Options) -> Result<Vec<Job<'_>>> {
    let mut files = Vec::new();
    for path in &options.paths {
        let CaseFiles { cases, skipped } = case_files(path)?;
        files.extend(cases);
        for (entry, why) in skipped.iter().filter(|(entry, _)| !options.paths.contains(entry)) {
            tell(format_args!("warning: skipping {}: {why}", entry.display()));
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    let save = options.save.as_deref();
    if let Some(folder) = save {
        prepare_folder(folder, &files, &seen)?;
    }
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        filter::matches(options.filter.as_deref(), &name)
    });
    let job = |file: PathBuf| -> Job {
        (file.display().to_string(), Box::new(move |device| check_file(&file, device, save)))
    };
    Ok(files.into_iter().map(job).collect())
}

/// Creates `folder`, and makes sure that it takes files, and that no result will overwrite a case or
/// another result.
fn prepare_folder(folder: &Path, files: &[PathBuf], canonical: &HashSet<PathBuf>) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    NewFile::create(&folder.join("*.safetensors"), 0).context("--save cannot be written")?;
    let mut names = HashSet::new();
    for name in files.iter().filter_map(|file| file.file_name()) {
        ensure!(names.insert(name), "--save: two cases are named {}", name.display());
        let target = folder.join(name);
        if target.canonicalize().is_ok_and(|target| canonical.contains(&target)) {
            bail!("--save would overwrite the case {}", target.display());
        }
    }
    Ok(())
}

fn check_file(file: &Path, device: &Device, save: Option<&Path>) -> Result<Outcome> {
    let target = save.zip(file.file_name()).map(|(folder, name)| folder.join(name));
    // An earlier run's result must not pass for this one's.
    if let Some(target) = &target
        && let Err(error) = fs::remove_file(target)
        && error.kind() != ErrorKind::NotFound
    {
        bail!("cannot remove {}: {error}", target.display());
    }
    let case = Case::load(file)?;
    let call = case.run(device);
    if let (Ok(result), Some(target)) = (&call, &target) {
        with_tensor!(result, out => SafetensorsWriter::new().tensor("out", out)).save(target)?;
    }
    let outcome = case.judge_call(call)?;
    if let Err(flaw) = case.ensure_well_formed() {
        let file = file.display();
        tell(format_args!("warning: {file}: malformed, so the library never saw it: {flaw:#}"));
    }
    Ok(outcome)
}
