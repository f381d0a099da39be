//! The single path by which work reaches a simulated GPU: it runs at once, or joins a script.

use std::cell::RefCell;
use std::slice::from_ref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use warpsmith_device::sim::Stream;

use super::Simulator;
use crate::Result;
use crate::backend::capture::{self, Pass, Touched};
use crate::backend::{Access, Buffer, Operand, try_zeroed_vec};

/// A launch, a copy or a fill. It holds addresses and no buffers, as a GPU's graph does.
type Step = Box<dyn Fn(&Stream) -> Result<()> + Send + Sync>;

/// The steps of a capture so far.
pub(in crate::backend) struct Recorder {
    steps: RefCell<Vec<Step>>,
    stream: Arc<Stream>,
    turn: Arc<RwLock<()>>,
}

/// The steps of a finished capture.
pub(in crate::backend) struct Script {
    steps: Vec<Step>,
    stream: Arc<Stream>,
    turn: Arc<RwLock<()>>,
}

impl Simulator {
    pub(in crate::backend) fn recorder(&self) -> Recorder {
        Recorder { steps: RefCell::default(), stream: self.stream.clone(), turn: self.turn.clone() }
    }

    /// Submits a copy or a fill, which overlaps no kernel.
    pub(in crate::backend) fn submit(
        &self,
        operands: &[Operand],
        work: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.submit_step(operands, move |stream| {
            stream.drain();
            work()
        })
    }

    /// Runs `step`, which touches `operands`, or adds it to the graph that this thread is capturing.
    pub(super) fn submit_step(
        &self,
        operands: &[Operand],
        step: impl Fn(&Stream) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        if let Some(capture) = capture::current(&self.meter)
            && let capture::Recorder::Sim(recorder) = &capture.recorder
        {
            capture.touch(operands);
            recorder.steps.borrow_mut().push(Box::new(step));
            return Ok(());
        }
        self.run_now(operands, || step(&self.stream))?
    }

    /// Has `write` put `data` into `to`. Only a capture needs a copy of the data.
    pub(in crate::backend) fn upload(
        &self,
        to: &Operand,
        data: &[u8],
        write: impl Fn(&[u8]) + Send + Sync + 'static,
    ) -> Result<()> {
        if capture::current(&self.meter).is_none() {
            self.drain();
            return self.run_now(from_ref(to), || write(data));
        }
        let mut constant = try_zeroed_vec(data.len())?;
        constant.copy_from_slice(data);
        self.submit(from_ref(to), move || {
            write(&constant);
            Ok(())
        })
    }

    pub(in crate::backend) fn download(&self, from: &Operand, read: impl FnOnce()) -> Result<()> {
        capture::forbid(&self.meter, "copying to the host")?;
        self.drain();
        self.run_now(from_ref(from), read)
    }

    fn run_now<R>(&self, operands: &[Operand], work: impl FnOnce() -> R) -> Result<R> {
        let _turn = self.turn.read();
        let is_unwritten = |operand: &Operand| match &operand.buffer {
            Buffer::Host(buffer) => buffer.awaits_capture.load(Relaxed),
            Buffer::Cuda(_) => false,
        };
        if operands.iter().any(is_unwritten) { Err(capture::not_run_yet()) } else { Ok(work()) }
    }
}

impl Recorder {
    pub fn finish(&self) -> Script {
        Script { steps: self.steps.take(), stream: self.stream.clone(), turn: self.turn.clone() }
    }
}

impl Script {
    pub fn run(&self, touched: &Touched, pass: Pass) -> Result<()> {
        let _turn = self.turn.write();
        for (buffer, access) in touched.values() {
            if let (Buffer::Host(buffer), Access::Write, Pass::First) = (buffer, access, pass) {
                buffer.awaits_capture.store(false, Relaxed);
            }
        }
        // A graph's kernels overlap each other, and none outside it.
        self.stream.drain();
        let chain = Stream::default();
        self.steps.iter().try_for_each(|step| step(&chain))
    }
}
