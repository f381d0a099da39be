//! One call of an operator: where it runs, and whose tensor its result is.

use pyo3::intern;
use pyo3::prelude::*;
use smallvec::SmallVec;
use warpsmith::dlpack::{Described, Place};
use warpsmith::{AnyTensor, CurrentContext, DType, Device, Precision, with_tensor};

use crate::argument::{Argument, Library};
use crate::devices::{self, DEFAULT_STREAM};
use crate::failure::{Failure, Outcome};
use crate::handle::Handle;
use crate::operand::{Answer, Input, Output, ensure_holds};
use crate::torch::{self, Autograd};

pub type Object<'py> = Bound<'py, PyAny>;

/// Which of PyTorch's two switches for TF32 applies.
#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    Matmul,
    Convolution,
}

pub struct Call<'a, 'py> {
    py: Python<'py>,
    pub device: Device,
    stream: usize,
    library: Library,
    out: Option<Box<Out<'a, 'py>>>,
    output: Output,
    _theirs: Option<CurrentContext>,
}

struct Out<'a, 'py> {
    argument: Argument<'a, 'py>,
    memory: Described,
}

impl<'a, 'py> Call<'a, 'py> {
    /// Borrows the named tensors, which stay valid until the call from Python returns.
    pub fn begin<const N: usize, const M: usize>(
        py: Python<'py>,
        required: [(&'static str, &'a Object<'py>); N],
        optional: [(&'static str, Option<&'a Object<'py>>); M],
        out: Option<&'a Object<'py>>,
    ) -> Outcome<(Self, [Input; N], [Option<Input>; M])> {
        let present = optional.iter().filter_map(|&(name, object)| Some((name, object?)));
        let named: SmallVec<[_; 4]> = required.into_iter().chain(present).collect();
        let (call, inputs) = Self::borrow(py, &named, out)?;
        let mut inputs = inputs.into_iter();
        let required = required.map(|_| inputs.next().expect("each argument gives an input"));
        Ok((call, required, optional.map(|(_, object)| object.and_then(|_| inputs.next()))))
    }

    fn borrow(
        py: Python<'py>,
        named: &[(&'static str, &'a Object<'py>)],
        out: Option<&'a Object<'py>>,
    ) -> Outcome<(Self, Vec<Input>)> {
        let (autograd, mut arguments) = (Autograd::default(), SmallVec::<[_; 3]>::new());
        for &(name, object) in named {
            arguments.push(Argument::new(name, object, &autograd)?);
        }
        let out = out.map(|out| Argument::new("out", out, &autograd)).transpose()?;
        let mut call = Self::beside(py, arguments.iter().chain(&out))?;
        if let Some(out) = out {
            call.take_out(out)?;
        }
        let mut inputs = Vec::with_capacity(named.len());
        for argument in &arguments {
            inputs.push(call.take_input(argument)?);
        }
        Ok((call, inputs))
    }

    /// Chooses the first GPU among the arguments, and there PyTorch's stream or the default one.
    fn beside<'b>(
        py: Python<'py>,
        arguments: impl Iterator<Item = &'b Argument<'a, 'py>> + Clone,
    ) -> Outcome<Self>
    where
        'a: 'b,
    {
        let on_gpu = arguments.clone().find(|argument| argument.place != Place::Cpu);
        let place = on_gpu.map_or(Place::Cpu, |argument| argument.place);
        let there = arguments.filter(|argument| argument.place == place);
        let Some(leader) = there.clone().max_by_key(|argument| argument.library) else {
            return Err(Failure::of_type("at least one argument must be a tensor"));
        };
        let (library, _theirs) = (leader.library, devices::visit(place));
        let stream = leader.stream().unwrap_or(DEFAULT_STREAM);
        let device = match library {
            // SAFETY: it is PyTorch's current stream, and results become PyTorch's in `run`.
            Library::Torch => unsafe { devices::of_torch(py, place, stream) }?,
            Library::NumPy | Library::Other => devices::ours(py, place)?,
        };
        if let Some(stranger) = there.clone().find(|argument| argument.library != library)
            && place != Place::Cpu
        {
            torch::glue(py)?.call_method1(intern!(py, "forbid_capture"), (stranger.name,))?;
        }
        Ok(Self { py, device, stream, library, out: None, output: Output::default(), _theirs })
    }

    fn take_out(&mut self, argument: Argument<'a, 'py>) -> Outcome<()> {
        if argument.place != Place::of(&self.device) {
            return Err(self.misplaced(&argument));
        }
        let (memory, tensor) = argument.borrow(&self.device, self.stream)?;
        if memory.is_read_only {
            return Err(Failure::of_value("out is read-only"));
        }
        // PyTorch resizes an empty `out`.
        let will_grow = argument.library == Library::Torch && memory.shape().contains(&0);
        self.output.tensor = (!will_grow).then(|| tensor.into());
        self.out = Some(Box::new(Out { argument, memory }));
        Ok(())
    }

    fn take_input(&mut self, argument: &Argument<'_, 'py>) -> Outcome<Input> {
        let name = argument.name;
        if argument.place == Place::of(&self.device) {
            let (known, tensor) = argument.share(&self.device, self.stream)?;
            let out = self.out.as_ref().map(|out| &out.memory);
            self.output.overlaps += usize::from(out.is_some_and(|out| out.overlaps(&known.memory)));
            return Ok(Input { name, tensor, is_out: out == Some(&known.memory) });
        }
        if argument.place == Place::Cpu {
            let (memory, tensor) = argument.borrow(&Device::cpu(), DEFAULT_STREAM)?;
            // As in PyTorch, a tensor of no axes on the CPU goes with any device.
            if memory.shape().is_empty() {
                let tensor = with_tensor!(tensor, tensor => tensor.to_device(&self.device)?.into());
                return Ok(Input::own(name, tensor));
            }
        }
        Err(self.misplaced(argument))
    }

    fn misplaced(&self, Argument { name, place, .. }: &Argument<'_, '_>) -> Failure {
        Failure::of_value(format!("{name} is on {place}, and another tensor on {}", self.device))
    }

    /// How two `factors` are multiplied: PyTorch's tensors follow PyTorch's switches.
    pub fn precision(&self, product: Product, factors: [&Input; 2]) -> Outcome<Precision> {
        /// Up to here TF32 would save less time than it takes to ask whether it is allowed.
        const FEW_ELEMENTS: usize = 64 * 64;

        let (py, is_convolution) = (self.py, product == Product::Convolution);
        let allows_tf32 = self.library == Library::Torch
            && factors[0].dtype() == DType::F32
            && factors.iter().any(|factor| factor.shape().iter().product::<usize>() > FEW_ELEMENTS)
            && Place::of(&self.device) != Place::Cpu
            && torch::allows_tf32(py, is_convolution)?;
        Ok(if allows_tf32 { Precision::Tf32 } else { Precision::Full })
    }

    /// Runs `operator` without the GIL, and gives its result or `out`.
    pub fn run(
        mut self,
        operator: impl FnOnce(&mut Output) -> Answer + Send,
    ) -> Outcome<Object<'py>> {
        let output = &mut self.output;
        let result =
            self.py.detach(|| operator(output)?.map_or(Ok(None), |new| output.receive(new)))?;
        self.finish(result)
    }

    fn finish(self, result: Option<Box<AnyTensor>>) -> Outcome<Object<'py>> {
        let py = self.py;
        let Some(Out { argument: out, memory }) = self.out.as_deref() else {
            let result = result.expect("without `out`, an operator makes a tensor");
            return Ok(match self.library {
                Library::Torch => torch::adopt(py, &result)?,
                Library::Other => Handle::new(*result).wrap(py)?,
                Library::NumPy => Handle::new(*result).wrap(py)?.call_method0("__array__")?,
            });
        };
        if let Some(result) = result {
            ensure_holds(memory.dtype, result.dtype())?;
            let grown = out.object.call_method1("resize_", (result.shape(),))?;
            grown.call_method1("copy_", (torch::adopt(py, &result)?,))?;
        } else if out.library == Library::Torch {
            torch::glue(py)?.call_method1(intern!(py, "mark_written"), (out.object,))?;
        } else if out.stream() != Some(self.stream) {
            // DLPack has no way to make the owner's stream wait for ours.
            let device = &self.device;
            py.detach(|| device.synchronize())?;
        }
        Ok(out.object.clone())
    }
}
