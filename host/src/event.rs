//! Points in a stream's work, for waiting and timing.

use std::fmt;
use std::time::{Duration, Instant};

use crate::backend::cuda;
use crate::{Device, Error, Result};

/// The point that a stream had been given work up to when [`Device::record`] was called.
///
/// ```
/// use warpsmith::{Device, Tensor};
///
/// let device = Device::best()?;
/// let start = device.record()?;
/// let x = Tensor::<f32>::zeros(&device, [1 << 20])?;
/// println!("{:?}", device.record()?.elapsed_since(&start)?);
/// # Ok::<(), warpsmith::Error>(())
/// ```
pub struct Event {
    device: Device,
    mark: Mark,
}

enum Mark {
    /// Host backends have finished their work by the time it is recorded.
    Passed(Instant),
    Queued(cuda::Event),
}

impl Device {
    /// Marks the end of the work queued so far.
    pub fn record(&self) -> Result<Event> {
        self.backend().forbid_in_capture("record")?;
        self.backend().end_overlap();
        let mark = match self.stream() {
            Some(stream) => Mark::Queued(stream.record()?),
            None => Mark::Passed(Instant::now()),
        };
        Ok(Event { device: self.clone(), mark })
    }

    /// Holds back this stream's later work until `event` has happened, on whatever device.
    /// Tensors need no such call: the library orders their accesses itself.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.backend().forbid_in_capture("wait")?;
        match (self.stream(), &event.mark) {
            (Some(stream), Mark::Queued(mark)) => stream.wait(mark),
            _ => event.block(),
        }
    }
}

impl Event {
    /// Blocks until the event has happened.
    pub fn synchronize(&self) -> Result<()> {
        self.block()?;
        self.device.backend().take_reports()
    }

    fn block(&self) -> Result<()> {
        match &self.mark {
            Mark::Passed(_) => Ok(()),
            Mark::Queued(mark) => mark.synchronize(),
        }
    }

    /// Whether the event has happened.
    pub fn is_complete(&self) -> Result<bool> {
        match &self.mark {
            Mark::Passed(_) => Ok(true),
            Mark::Queued(mark) => mark.is_complete(),
        }
    }

    /// Waits for both events, then gives the time between them on the device's clock: zero if
    /// `earlier` was in fact later.
    pub fn elapsed_since(&self, earlier: &Self) -> Result<Duration> {
        let elapsed = match (&self.mark, &earlier.mark) {
            (Mark::Passed(end), Mark::Passed(start)) => Ok(end.saturating_duration_since(*start)),
            (Mark::Queued(end), Mark::Queued(start))
                if self.device.shares_memory_with(&earlier.device) =>
            {
                end.elapsed_since(start)
            }
            _ => Err(Error::invalid(
                "elapsed_since",
                format!(
                    "the events are on different devices, {} and {}",
                    self.device, earlier.device
                ),
            )),
        }?;
        self.device.backend().take_reports().map(|()| elapsed)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event({})", self.device)
    }
}
