//! Compares a result with what its case expects.

use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;
use warpsmith::{Device, Error};

use crate::array::{element_count, round};
use crate::reference::coordinates;
use crate::{AnyTensor, Case, CaseTensor, Expected, Reference};

// Each transfer has a fixed cost, so samples are fetched in runs of neighbours.
const MIN_RUN: usize = 4;
const MAX_RUNS: usize = 4096;

/// No device has room for a result of this many bytes.
const IMPOSSIBLE_BYTES: usize = 1 << 40;

/// How close a right result came.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accuracy {
    /// The largest error of an element, as a fraction of its tolerance.
    pub worst: f64,
    /// `‖result − reference‖ / ‖reference‖` over the finite elements.
    pub relative: f64,
    /// How many elements were judged: all, unless the case is sampled or the result is huge.
    pub elements: usize,
}

/// The ways for a check to pass.
#[derive(Debug)]
pub enum Outcome {
    /// The result is right.
    Right(Accuracy),
    /// The call was refused, as it had to be, with this message.
    Refused(String),
    /// A conformance probe wrote the simulator's bits, which have this digest.
    Conforms(u64),
}

impl Case {
    /// Runs the case on `device` and judges what happens.
    pub fn check(&self, device: &Device) -> Result<Outcome> {
        self.judge_call(self.run(device))
    }

    /// Runs the case on `device` as a test. Only a case marked [`refused`](Self::refused) may be.
    pub fn verify(&self, device: &Device) -> Result<()> {
        self.ensure_well_formed()?;
        match self.check(device)? {
            Outcome::Refused(why) if self.error.is_none() => bail!("refused: {why}"),
            _ => Ok(()),
        }
    }

    /// As [`verify`](Self::verify).
    ///
    /// # Panics
    /// If the case fails, with the call and the first wrong element.
    #[track_caller]
    pub fn assert_on(&self, device: &Device) {
        if let Err(error) = self.verify(device) {
            panic!("{self:?}\n{error:#}");
        }
    }

    /// Judges the result or the refusal that [`run`](Self::run) gave.
    pub fn judge_call(&self, call: Result<AnyTensor>) -> Result<Outcome> {
        match (call, &self.error) {
            (Ok(_), Some(why)) => bail!("the call succeeded, but must be refused: {why}"),
            (Ok(result), None) => self.judge(&result).map(Outcome::Right),
            (Err(fault), _) if !self.is_refusal(&fault) => Err(fault),
            (Err(refusal), Some(_)) => Ok(Outcome::Refused(format!("{refusal:#}"))),
            (Err(refusal), None) => {
                self.ensure_well_formed()?;
                if self.expected.is_some() || Reference::of(self).is_ok() {
                    return Err(refusal);
                }
                Ok(Outcome::Refused(format!("{refusal:#}")))
            }
        }
    }

    /// Whether `error` objects to the call itself, and is not a failure of the device.
    fn is_refusal(&self, error: &anyhow::Error) -> bool {
        match error.downcast_ref::<Error>() {
            None | Some(Error::Invalid { .. }) => true,
            Some(Error::OutOfMemory { .. }) => {
                Reference::of(self).is_ok_and(|result| result.bytes() >= IMPOSSIBLE_BYTES)
            }
            Some(_) => false,
        }
    }

    /// Judges `result`, however it was computed.
    pub fn judge(&self, result: &AnyTensor) -> Result<Accuracy> {
        let reference = match &self.expected {
            Some(expected) => Reference::stored(expected, self.tolerance.as_ref())?,
            None => Reference::of(self).context("the call succeeded, but must be refused")?,
        };
        let (dtype, shape) = (reference.dtype(), reference.shape());
        ensure!(
            (result.dtype(), result.shape()) == (dtype, shape),
            "the result is {}{:?}, expected {dtype}{shape:?}",
            result.dtype(),
            result.shape(),
        );
        let (mut positions, mut values) = (Vec::new(), Vec::new());
        let limit =
            if self.expected.is_some() { usize::MAX } else { reference.affordable_elements() };
        for range in ranges_to_judge(element_count(shape), self.samples.unwrap_or(limit)) {
            values.extend(result.download_range(range.clone())?);
            positions.extend(range);
        }
        compare(&reference, &positions, &values)
    }
}

fn ranges_to_judge(len: usize, samples: usize) -> Vec<Range<usize>> {
    if len <= samples.max(2 * MIN_RUN) {
        return std::iter::once(0..len).collect();
    }
    let run = (samples / MAX_RUNS).max(MIN_RUN);
    let mut rng = SmallRng::seed_from_u64(len as u64);
    let scattered = (2..samples / run).map(|_| rng.random_range(0..len - run));
    [0, len - run].into_iter().chain(scattered).map(|start| start..start + run).collect()
}

fn compare(reference: &Reference, positions: &[usize], values: &[f64]) -> Result<Accuracy> {
    let expectations: Vec<Expected> = positions.par_iter().map(|&at| reference.at(at)).collect();
    let (mut worst, mut squared_error, mut squared_norm) = (0f64, 0.0, 0.0);
    let (mut wrong, mut first_wrong) = (0, None);
    for ((&position, &value), expected) in positions.iter().zip(values).zip(&expectations) {
        let target = round(expected.value, reference.dtype());
        let error = (value - target).abs();
        if error.is_finite() {
            squared_error += (value - expected.value).powi(2);
            squared_norm += expected.value.powi(2);
        }
        if reference.is_same(value, target) {
            continue;
        }
        if expected.tolerance > 0.0 && error <= expected.tolerance {
            worst = worst.max(error / expected.tolerance);
        } else {
            wrong += 1;
            first_wrong.get_or_insert((position, value, target, expected.tolerance));
        }
    }
    if let Some((position, value, target, tolerance)) = first_wrong {
        bail!(
            "{wrong} of {} elements are wrong; at {:?} got {value:e}, expected {target:e} ± {tolerance:.1e}",
            values.len(),
            coordinates(position, reference.shape()),
        );
    }
    let relative = (squared_error / squared_norm.max(f64::MIN_POSITIVE)).sqrt();
    Ok(Accuracy { worst, relative, elements: values.len() })
}

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.worst {
            0.0 => write!(f, "{} elements equal", self.elements),
            worst => write!(f, "{} elements within {worst:.2} of their tolerance", self.elements),
        }
    }
}
