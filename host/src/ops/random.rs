//! Random tensors, and tokens drawn from logits.

use warpsmith_kernels::random::{Distribution, Sampling};

use crate::backend::{cpu, gpu};
use crate::problem::Flaw;
use crate::problem::sort::MAX_LEN;
use crate::{Device, Error, Float, Result, Tensor};

/// A source of random numbers whose state is on the device, so that each replay of a
/// [`Graph`](crate::Graph) draws fresh ones.
///
/// It is Philox4x32-10. An element depends only on the seed, on how many calls came before, and on
/// its row-major position: not on the device. A clone repeats what the original will draw.
///
/// ```
/// use warpsmith::{Device, Generator, bf16};
///
/// let mut generator = Generator::new(&Device::best()?, 42)?;
/// let noise = generator.normal::<bf16>([4, 64])?;
/// assert_ne!(noise.to_vec()?, generator.normal::<bf16>([4, 64])?.to_vec()?);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Generator {
    /// The seed, and the number of calls so far.
    state: Tensor<i64>,
}

impl Generator {
    /// One that has drawn nothing yet.
    pub fn new(device: &Device, seed: u64) -> Result<Self> {
        Ok(Self { state: Tensor::from_slice(device, &[seed as i64, 0], [2])? })
    }

    /// The device that holds its state, and its results.
    pub fn device(&self) -> &Device {
        self.state.device()
    }

    /// Samples from 0 up to, and without, 1: multiples of 2^-24, rounded down to `T`.
    pub fn uniform<T: Float>(&mut self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        self.noise(Distribution::Uniform, shape.as_ref())
    }

    /// Samples of the standard normal distribution.
    pub fn normal<T: Float>(&mut self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        self.noise(Distribution::Normal, shape.as_ref())
    }

    fn noise<T: Float>(
        &mut self,
        distribution: Distribution,
        shape: &[usize],
    ) -> Result<Tensor<T>> {
        // SAFETY: either backend writes every element.
        let noise = unsafe {
            Tensor::written(self.device(), shape, |mut y| {
                match y.device.gpu() {
                    Some(_) => gpu::random::noise::<T>(&self.state.reading(), distribution, &y)?,
                    None => cpu::random::noise::<T>(&self.state.reading(), distribution, &mut y),
                }
                Ok(())
            })
        }?;
        self.advance().map(|()| noise)
    }

    fn advance(&mut self) -> Result<()> {
        self.state.select_mut(0, 1)?.add_scalar_in_place(1)
    }
}

/// Draws a token from each row of logits, along the last axis.
///
/// The options apply in the usual order: the temperature, then top-k, then top-p among what is left.
/// Of equal logits the lower index ranks first. A logit of -∞ is never drawn. A row with a NaN, or
/// with nothing above -∞, gives token 0 and is reported as a
/// [bad index](Tensor#indices-on-the-device) is.
///
/// ```
/// use warpsmith::{Device, Generator, Sampler, Tensor};
///
/// let device = Device::best()?;
/// let mut generator = Generator::new(&device, 7)?;
/// let logits = Tensor::from_slice(&device, &[0.0f32, 9.0, 1.0, 9.0], [1, 4])?;
/// let token = Sampler::new(&logits).temperature(0.8).top_p(0.9).run(&mut generator)?;
/// assert!(matches!(token.to_vec()?[..], [1 | 3]));
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is drawn until `run`"]
pub struct Sampler<T: Float> {
    logits: Tensor<T>,
    temperature: f32,
    top_k: usize,
    top_p: f32,
}

impl<T: Float> Sampler<T> {
    /// Draws by the softmax of `logits`, whose rows have 1 to 2^30 tokens.
    pub fn new(logits: &Tensor<T>) -> Self {
        Self { logits: logits.clone(), temperature: 1.0, top_k: usize::MAX, top_p: 1.0 }
    }

    /// Divides the logits by `temperature`, which is finite and not negative. 0 takes the likeliest.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Keeps only the `k` likeliest tokens; at least 1.
    pub fn top_k(self, k: usize) -> Self {
        Self { top_k: k, ..self }
    }

    /// Keeps only the fewest likeliest tokens whose probabilities add up to `p`, from 0 to 1. The
    /// likeliest is always kept.
    pub fn top_p(self, p: f32) -> Self {
        Self { top_p: p, ..self }
    }

    /// The tokens, in the shape of the logits without their last axis.
    pub fn run(&self, generator: &mut Generator) -> Result<Tensor<i64>> {
        let device = self.logits.device();
        device.ensure_same(Flaw::Logits.op(), generator.device())?;
        let (tokens, shape) = self.check()?;
        let k = if self.temperature == 0.0 { 1 } else { self.top_k };
        let (logits, names) = match k < tokens {
            true => self.logits.topk(k, -1).map(|(logits, names)| (logits, Some(names)))?,
            false => (self.logits.contiguous()?, None),
        };
        let how = Sampling { sharpness: self.temperature.recip().min(f32::MAX), top_p: self.top_p };
        // SAFETY: either backend writes every token, or fails.
        let drawn = unsafe {
            Tensor::written(device, shape, |mut y| {
                let (state, names) =
                    (generator.state.reading(), names.as_ref().map(Tensor::reading));
                match device.gpu() {
                    Some(gpu) => gpu::random::sample::<T>(
                        &state,
                        &logits.reading(),
                        names.as_ref(),
                        how,
                        gpu,
                        &y,
                    ),
                    None => cpu::random::sample::<T>(
                        &state,
                        &logits.reading(),
                        names.as_ref(),
                        how,
                        &mut y,
                    ),
                }
            })
        };
        generator.advance().and(drawn)
    }

    /// The number of tokens, and the shape of the result.
    fn check(&self) -> Result<(usize, &[usize])> {
        let Self { temperature, top_k, top_p, .. } = *self;
        let cause = match self.logits.shape().split_last() {
            _ if !(0.0..f32::INFINITY).contains(&temperature) => {
                format!("the temperature is {temperature}; it must be finite and not negative")
            }
            _ if top_k == 0 => "top_k is 0, which leaves no token".into(),
            _ if !(0.0..=1.0).contains(&top_p) => format!("top_p is {top_p}, and may be 0 to 1"),
            Some((&tokens @ 1..=MAX_LEN, shape)) => return Ok((tokens, shape)),
            _ => format!(
                "the logits have shape {:?}, and need 1 to {MAX_LEN} along a last axis",
                self.logits.shape()
            ),
        };
        Err(Error::invalid(Flaw::Logits.op(), cause))
    }
}
