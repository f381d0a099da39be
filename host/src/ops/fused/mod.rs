//! Elementwise expressions that run in one pass over memory.

mod compile;
mod expr;
mod input;
mod sum;

use std::cell::RefCell;

use warpsmith_device::{Float, FloatOrBool};
use warpsmith_kernels::elementwise::Program;

use super::elementwise::{Call, Input};
use crate::problem::elementwise::Operation;
use crate::{Destination, Error, Result, Tensor};
use compile::{Compiled, Graph};
pub use expr::{Expr, ExprOperand};
pub use input::FusedInput;
pub(crate) use sum::sum_in_order;

const OP: &str = "fused";

/// An elementwise expression of `N` tensors that reads each of them once and writes once.
///
/// All of it is computed in f32 and rounded once: the result has the very bits that the same
/// operations give one by one on f32 tensors, followed by a cast. No compiler runs.
///
/// ```
/// use warpsmith::{Device, Fused, Tensor, bf16};
///
/// let device = Device::best()?;
/// let x = Tensor::<bf16>::randn(&device, [64, 512], 1)?;
/// let bias = Tensor::<f32>::randn(&device, [512], 2)?;
///
/// let swiglu = Fused::new(|[gate, up]| gate.silu() * up)?;
/// let y = swiglu.run([&x.narrow(1, 0, 256)?, &x.narrow(1, 256, 256)?])?;
/// assert_eq!(y.shape(), [64, 256]);
///
/// // Inputs of different types are marked as such, and the output's type is named.
/// let block = Fused::new(|[x, bias]| x + 0.5 * (x + bias).gelu())?;
/// let z = block.run_as::<bf16>([x.as_input(), bias.as_input()])?;
/// assert_eq!(z.shape(), [64, 512]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fused<const N: usize>(Compiled);

impl<const N: usize> Fused<N> {
    /// Records what `expression` does to its symbolic inputs. Equal subexpressions are shared.
    ///
    /// # Errors
    /// If it is past a limit: 1 to 8 inputs, 64 steps (about one for each operation and input), and
    /// 8 values that wait for a later use at one time.
    pub fn new(expression: impl for<'g> FnOnce([Expr<'g>; N]) -> Expr<'g>) -> Result<Self> {
        if !(1..=Program::MAX_INPUTS).contains(&N) {
            let cause =
                format!("the expression has {N} inputs, and may have 1 to {}", Program::MAX_INPUTS);
            return Err(Error::invalid(OP, cause));
        }
        let graph = RefCell::new(Graph::default());
        let root = expression(std::array::from_fn(|index| Expr::input(&graph, index))).node();
        graph.into_inner().compile(root).map(Self)
    }

    /// Evaluates it on tensors of one type, which broadcast together.
    pub fn run<T: Float>(&self, inputs: [&Tensor<T>; N]) -> Result<Tensor<T>> {
        self.run_as(inputs)
    }

    /// Evaluates it for a result of type `U`. The inputs are references to tensors of one type, or
    /// come from [`Tensor::as_input`] where their types differ. A mask is read as 0 and 1, and
    /// written as true where the result is not 0.
    pub fn run_as<'a, U: FloatOrBool>(
        &self,
        inputs: [impl Into<FusedInput<'a>>; N],
    ) -> Result<Tensor<U>> {
        self.with_call(inputs.map(|input| input.into().0), |call| call.run())
    }

    /// [`run_as`](Self::run_as) into `out`, of the result's shape.
    pub fn run_into<'a, U: FloatOrBool>(
        &self,
        inputs: [impl Into<FusedInput<'a>>; N],
        out: &mut impl Destination<U>,
    ) -> Result<()> {
        self.with_call(inputs.map(|input| input.into().0), |call| call.run_into(out))
    }

    fn with_call<R>(&self, inputs: [&dyn Input; N], run: impl FnOnce(Call) -> R) -> R {
        match &self.0 {
            Compiled::Snake(roles) => run(Call {
                name: OP,
                operation: Operation::Snake,
                inputs: &roles.map(|i| inputs[i]),
            }),
            Compiled::General(program) => {
                run(Call { name: OP, operation: Operation::Fused(program), inputs: &inputs })
            }
        }
    }
}
