//! Recording operations once and replaying them with one launch.

mod call;
mod replayer;
mod slots;

use std::fmt;

use parking_lot::Mutex;

use crate::{Device, Result};
use replayer::Replayer;
pub use slots::Tensors;

/// A closure of operations that can be run again at the cost of one launch.
///
/// A replay leaves every tensor as calling the closure again would. On a GPU the closure's work
/// becomes a CUDA graph, which keeps alive all the memory that it touches. Where that recording
/// cannot stand for a call, the replay calls the closure, and
/// [`fallback_reason`](Self::fallback_reason) says why. A closure that only reads its tensors is
/// called once. One that updates state is called until two calls in a row are alike.
///
/// The closure must queue the same work every time, from the calling thread: a scalar or host data
/// that it passes is recorded as a constant. It cannot wait for results: `to_vec`, `synchronize`
/// and `record` fail in a capture. On the CPU each replay calls the closure.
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
    /// The lock is never taken: it only makes the graph `Sync`.
    body: Mutex<Body<'a, I, O>>,
    replayer: Replayer,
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
        let mut replayer = Replayer::new();
        let outputs = replayer.call(device, || call(&mut body, &inputs))?;
        let body: Body<'a, I, O> = Box::new(body);
        Ok(Self { device: device.clone(), inputs, outputs, body: Mutex::new(body), replayer })
    }

    /// Copies new values, from any device, into the graph's inputs.
    ///
    /// # Errors
    /// If a shape differs from the captured one; no input is changed then.
    pub fn set_inputs(&mut self, inputs: &I) -> Result<()> {
        self.inputs.ensure_like(inputs)?;
        self.inputs.refill(inputs)
    }

    /// Queues the closure's work again.
    pub fn replay(&mut self) -> Result<()> {
        if !self.replayer.try_replay(&self.device)? {
            let body = || call(self.body.get_mut(), &self.inputs);
            self.outputs = self.replayer.call(&self.device, body)?;
        }
        Ok(())
    }

    /// Why the next replay will call the closure; `None` if it will be one launch.
    ///
    /// ```
    /// # use warpsmith::{Device, Graph, Tensor};
    /// let device = Device::best()?;
    /// let mut total = Tensor::<f32>::zeros(&device, [1])?;
    /// let mut graph = Graph::capture(&device, || (&total + 1.0).map(|sum| total = sum))?;
    /// graph.replay()?;
    /// if let Some(reason) = graph.fallback_reason() {
    ///     println!("not one launch: {reason}");
    /// }
    /// drop(graph);
    /// assert_eq!(total.item()?, 2.0);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn fallback_reason(&self) -> Option<&str> {
        self.replayer.fallback_reason()
    }

    /// Makes the next replay call the closure and record it anew.
    ///
    /// A graph notices when a tensor of its closure is cloned, dropped or assigned to. It cannot
    /// notice that a number has changed, or that a tensor has only moved: call this after
    /// `mem::swap`, `mem::replace` or `Option::take` on state that the closure shares.
    pub fn forget_recording(&mut self) {
        self.replayer = Replayer::new();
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

/// Calls a graph's closure. The graph keeps the results, so they must not hold on to other tensors.
fn call<I, O: Tensors>(body: &mut impl FnMut(&I) -> Result<O>, inputs: &I) -> Result<O> {
    let mut outputs = body(inputs)?;
    outputs.isolate()?;
    Ok(outputs)
}

impl<I, O> fmt::Debug for Graph<'_, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({})", self.device)
    }
}
