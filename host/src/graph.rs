//! Recording operations once and replaying them with one launch.

use std::fmt;

use parking_lot::Mutex;
use warpsmith_device::Element;

use crate::backend::cuda;
use crate::{Device, Error, Result, Tensor};

/// A closure of operations that can be run again at the cost of one launch.
///
/// On a GPU the closure is called once, and its work becomes a CUDA graph, which keeps alive all
/// the memory that it touches. On the CPU and in the simulator each replay calls the closure. So
/// the closure must queue the same work every time, from the calling thread and on this device,
/// and cannot wait for results: `to_vec`, `synchronize` and `record` fail in a GPU's capture.
///
/// ```
/// use warpsmith::{Device, Graph, Tensor};
///
/// let device = Device::best()?;
/// let example = Tensor::<f32>::zeros(&device, [2, 2])?;
/// let mut graph = Graph::with_inputs(&device, &example, |x| x.t()?.reshape([4]))?;
///
/// let x = Tensor::from_slice(&device, &[1.0, 2.0, 3.0, 4.0], [2, 2])?;
/// assert_eq!(graph.run(&x)?.to_vec()?, [1.0, 3.0, 2.0, 4.0]);
///
/// let examples = [example.clone(), example];
/// let mut both = Graph::with_inputs(&device, &examples, |[a, b]| Ok([(a - b)?, (a * b)?]))?;
/// let [difference, product] = both.run(&[x.clone(), x])?;
/// assert_eq!((difference.sum([])?.item()?, product.sum([])?.item()?), (0.0, 30.0));
/// # Ok::<(), warpsmith::Error>(())
/// ```
pub struct Graph<'a, I = (), O = ()> {
    device: Device,
    inputs: I,
    outputs: O,
    /// Kept on a GPU too, so that what it borrows and owns stays out of others' reach.
    /// The lock is never taken: it only makes the graph `Sync`.
    body: Mutex<Body<'a, I, O>>,
    recording: Option<cuda::Recording>,
}

type Body<'a, I, O> = Box<dyn FnMut(&I) -> Result<O> + Send + 'a>;

impl<'a, O: Tensors> Graph<'a, (), O> {
    /// Records a closure that has no inputs to replace, and runs it once.
    pub fn capture(
        device: &Device,
        mut body: impl FnMut() -> Result<O> + Send + 'a,
    ) -> Result<Self> {
        Self::with_inputs(device, &(), move |()| body())
    }
}

impl<'a, I: Tensors, O: Tensors> Graph<'a, I, O> {
    /// Records a closure, and runs it once. It gets the graph's own contiguous copies of `inputs`,
    /// which fix the shapes of all later ones.
    pub fn with_inputs(
        device: &Device,
        inputs: &I,
        mut body: impl FnMut(&I) -> Result<O> + Send + 'a,
    ) -> Result<Self> {
        let inputs = inputs.duplicate(device)?;
        let (outputs, recording) = match device.stream() {
            Some(stream) => {
                let (outputs, recording) = stream.capture(|| body(&inputs))?;
                (outputs, Some(recording))
            }
            None => (body(&inputs)?, None),
        };
        let body: Body<'a, I, O> = Box::new(body);
        Ok(Self { device: device.clone(), inputs, outputs, body: Mutex::new(body), recording })
    }

    /// Copies new values, from any device, into the graph's inputs.
    ///
    /// # Errors
    /// If a shape differs from the captured one; no input is changed then.
    pub fn set_inputs(&mut self, inputs: &I) -> Result<()> {
        self.inputs.ensure_like(inputs)?;
        self.inputs.refill(inputs)
    }

    /// Queues the recorded work again.
    pub fn replay(&mut self) -> Result<()> {
        match self.device.stream().zip(self.recording.as_ref()) {
            Some((stream, recording)) => stream.replay(recording)?,
            None => self.outputs = self.body.get_mut()(&self.inputs)?,
        }
        Ok(())
    }

    /// Copies of the latest results, which later replays leave alone.
    pub fn outputs(&self) -> Result<O> {
        self.outputs.duplicate(&self.device)
    }

    /// [`set_inputs`](Self::set_inputs), [`replay`](Self::replay), then [`outputs`](Self::outputs).
    pub fn run(&mut self, inputs: &I) -> Result<O> {
        self.set_inputs(inputs)?;
        self.replay()?;
        self.outputs()
    }
}

impl<I, O> fmt::Debug for Graph<'_, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({})", self.device)
    }
}

/// What goes into and comes out of a [`Graph`]: a tensor, nothing, or an array, a `Vec` or a tuple
/// (of up to four) of these.
pub trait Tensors: sealed::Slots {}

impl<S: sealed::Slots> Tensors for S {}

mod sealed {
    use crate::{Device, Result};

    pub trait Slots: Sized {
        /// Contiguous copies on `device`.
        fn duplicate(&self, device: &Device) -> Result<Self>;
        fn ensure_like(&self, values: &Self) -> Result<()>;
        /// Gives the result of `duplicate` new values, where a recording will find them.
        fn refill(&mut self, values: &Self) -> Result<()>;
    }
}

impl<T: Element> sealed::Slots for Tensor<T> {
    fn duplicate(&self, device: &Device) -> Result<Self> {
        self.copy_to(device)
    }

    fn ensure_like(&self, values: &Self) -> Result<()> {
        if self.shape() == values.shape() {
            return Ok(());
        }
        Err(mismatch(format!("shape {:?}", self.shape()), format!("{:?}", values.shape())))
    }

    fn refill(&mut self, values: &Self) -> Result<()> {
        if self.device().stream().is_none() {
            return values.copy_to(self.device()).map(|copy| *self = copy);
        }
        // SAFETY: on a GPU the copy is ordered with every other access, and the only other handles
        // on this storage are those that the closure made, which are meant to see the new values.
        unsafe { self.overwrite(values) }
    }
}

impl<S: sealed::Slots> sealed::Slots for Vec<S> {
    fn duplicate(&self, device: &Device) -> Result<Self> {
        self.iter().map(|slot| slot.duplicate(device)).collect()
    }

    fn ensure_like(&self, values: &Self) -> Result<()> {
        if self.len() != values.len() {
            return Err(mismatch(format!("{} inputs", self.len()), values.len().to_string()));
        }
        self.iter().zip(values).try_for_each(|(slot, value)| slot.ensure_like(value))
    }

    fn refill(&mut self, values: &Self) -> Result<()> {
        self.iter_mut().zip(values).try_for_each(|(slot, value)| slot.refill(value))
    }
}

impl<S: sealed::Slots, const N: usize> sealed::Slots for [S; N] {
    fn duplicate(&self, device: &Device) -> Result<Self> {
        let copies = self.iter().map(|slot| slot.duplicate(device)).collect::<Result<Vec<_>>>()?;
        Ok(copies.try_into().ok().expect("there is a copy of each"))
    }

    fn ensure_like(&self, values: &Self) -> Result<()> {
        self.iter().zip(values).try_for_each(|(slot, value)| slot.ensure_like(value))
    }

    fn refill(&mut self, values: &Self) -> Result<()> {
        self.iter_mut().zip(values).try_for_each(|(slot, value)| slot.refill(value))
    }
}

macro_rules! tuple_slots {
    ($(($($S:ident $field:tt),*))*) => {$(
        #[allow(unused_variables, reason = "the empty tuple")]
        impl<$($S: sealed::Slots),*> sealed::Slots for ($($S,)*) {
            fn duplicate(&self, device: &Device) -> Result<Self> {
                Ok(($(self.$field.duplicate(device)?,)*))
            }

            fn ensure_like(&self, values: &Self) -> Result<()> {
                $(self.$field.ensure_like(&values.$field)?;)*
                Ok(())
            }

            fn refill(&mut self, values: &Self) -> Result<()> {
                $(self.$field.refill(&values.$field)?;)*
                Ok(())
            }
        }
    )*};
}

tuple_slots! { () (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }

fn mismatch(captured: String, given: String) -> Error {
    Error::invalid("set_inputs", format!("the graph was captured with {captured}, and got {given}"))
}
