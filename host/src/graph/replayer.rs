//! Chooses, for each replay, between launching a recording and calling the closure.

use super::call::{Call, Reason, UNCONFIRMED};
use crate::backend::Recording;
use crate::tensor::watch;
use crate::{Device, Result};

const NOT_RECORDED: Reason = "the closure's last call was not recorded";
const NO_GRAPHS: Reason = "this device records no graphs";

/// State settles within this many calls: one copies what is shared, and two are alike.
const SETTLING_CALLS: usize = 4;

/// Recording costs far more than a plain call, so after that only one call in so many is recorded.
const CALLS_PER_RECORDING: usize = 16;

pub(super) struct Replayer {
    latest: Option<Call>,
    /// What stands for the next call while `latest` is undisturbed, to be launched in order.
    recordings: Result<Vec<Recording>, Reason>,
    calls_in_a_row: usize,
}

impl Replayer {
    pub fn new() -> Self {
        Self { latest: None, recordings: Err(NOT_RECORDED), calls_in_a_row: 0 }
    }

    pub fn fallback_reason(&self) -> Option<Reason> {
        let unusable = self.recordings.as_ref().err().copied();
        self.latest.as_ref().and_then(|call| call.ensure_undisturbed().err()).or(unusable)
    }

    /// Launches the recordings, unless the closure has to be called.
    pub fn try_replay(&mut self, device: &Device) -> Result<bool> {
        device.backend().forbid_in_capture("replay")?;
        let (Some(call), Ok(recordings)) = (&self.latest, &mut self.recordings) else {
            return Ok(false);
        };
        if call.ensure_undisturbed().is_err() {
            return Ok(false);
        }
        watch::note_unseen_work();
        recordings.iter_mut().try_for_each(Recording::replay)?;
        let meter = device.backend().meter();
        call.copies_on_write().iter().for_each(|&bytes| meter.count_copy_on_write(bytes));
        self.calls_in_a_row = 0;
        Ok(true)
    }

    /// Calls the closure, and keeps a recording of it if that can stand for the next call.
    pub fn call<R>(&mut self, device: &Device, body: impl FnOnce() -> Result<R>) -> Result<R> {
        let backend = device.backend();
        if !backend.records_graphs() {
            self.recordings = Err(NO_GRAPHS);
            return body();
        }
        let previous = self.latest.take().filter(|call| call.ensure_undisturbed().is_ok());
        self.recordings = Err(UNCONFIRMED);
        let should_record = self.calls_in_a_row < SETTLING_CALLS
            || self.calls_in_a_row.is_multiple_of(CALLS_PER_RECORDING);
        self.calls_in_a_row += 1;

        let (outcome, trace) = watch::trace(|| match should_record {
            true => backend.capture(body).map(|(result, recording)| (result, Some(recording))),
            false => body().map(|result| (result, None)),
        });
        let (result, recording) = outcome?;
        let call = Call::new(trace);
        self.recordings = match (call.carries(previous.as_ref(), device), recording) {
            (Err(reason), _) => Err(reason),
            (Ok(_), None) => Err(NOT_RECORDED),
            (Ok(carries), Some(recording)) if carries.is_empty() => Ok(vec![recording]),
            (Ok(carries), Some(recording)) => {
                let queue_all = || carries.iter().try_for_each(|carry| carry.queue(backend));
                Ok(vec![backend.capture(queue_all)?.1, recording])
            }
        };
        self.latest = Some(call);
        Ok(result)
    }
}
