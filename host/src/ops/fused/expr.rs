//! The symbolic values that a fused expression is written with.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use warpsmith_kernels::elementwise::{Binary, Comparison, Pair, Unary};
use warpsmith_kernels::{binary_operations, comparisons, unary_operations};

use super::compile::{Graph, Node, NodeId};

/// A value inside a [`Fused`](crate::Fused) expression.
///
/// It has the elementwise methods of [`Tensor`](crate::Tensor) and the operators `+ - * /`, with an
/// `f32` constant on either side. It is `Copy`, and cannot leave the closure that it was given to.
///
/// A comparison gives 1 or 0. `& | ^ !` and [`where_cond`](Self::where_cond) take all but 0 as true.
///
/// ```
/// use warpsmith::{Device, Fused, Tensor};
///
/// let huber = Fused::new(|[d]| d.abs().lt(1.0).where_cond(0.5 * d.sqr(), d.abs() - 0.5))?;
/// let d = Tensor::from_slice(&Device::best()?, &[0.5f32, -3.0], [2])?;
/// assert_eq!(huber.run([&d])?.to_vec()?, [0.125, 2.5]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Expr<'g> {
    graph: &'g RefCell<Graph>,
    node: NodeId,
    /// An invariant lifetime, so that the values of two expressions cannot be mixed.
    brand: PhantomData<fn(&'g ()) -> &'g ()>,
}

impl<'g> Expr<'g> {
    pub(super) fn input(graph: &'g RefCell<Graph>, index: usize) -> Self {
        Expr { graph, node: graph.borrow_mut().intern(Node::Input(index)), brand: PhantomData }
    }

    pub(super) fn node(self) -> NodeId {
        self.node
    }

    fn with(self, node: Node) -> Self {
        Expr { node: self.graph.borrow_mut().intern(node), ..self }
    }

    fn unary(self, op: Unary) -> Self {
        self.with(Node::Unary(op, self.node))
    }

    fn pair(self, op: Pair, rhs: impl ExprOperand<'g>) -> Self {
        self.with(Node::Binary(op, [self.node, rhs.beside(self).node]))
    }

    /// 1 where it is true, else 0.
    fn truth(self) -> Self {
        let is_truth = self.graph.borrow().is_truth(self.node);
        if is_truth { self } else { self.ne(0.0) }
    }

    /// 1 where it is NaN, else 0.
    #[must_use]
    pub fn isnan(self) -> Self {
        self.pair(Pair::Compare(Comparison::UNORDERED), 0.0)
    }

    /// `if_true` where this is not 0, and else `if_false`. A NaN on the other side has no effect.
    #[must_use]
    pub fn where_cond(self, if_true: impl ExprOperand<'g>, if_false: impl ExprOperand<'g>) -> Self {
        let kept = if_true.beside(self).pair(Pair::Keep(true), self);
        kept.pair(Pair::Merge, if_false.beside(self).pair(Pair::Keep(false), self))
    }
}

/// The right side of a binary operation on an [`Expr`]: another one, or an `f32` constant.
pub trait ExprOperand<'g>: sealed::Operand<'g> {}

impl<'g> ExprOperand<'g> for Expr<'g> {}
impl ExprOperand<'_> for f32 {}

mod sealed {
    use super::{Binary, Expr};

    pub trait Operand<'g> {
        /// This operand as a value of the same expression as `other`.
        fn beside(self, other: Expr<'g>) -> Expr<'g>;
        fn right_of(self, lhs: Expr<'g>, op: Binary) -> Expr<'g>;
    }
}

impl<'g> sealed::Operand<'g> for Expr<'g> {
    fn beside(self, _: Self) -> Self {
        self
    }

    fn right_of(self, lhs: Self, op: Binary) -> Self {
        lhs.pair(Pair::Arithmetic(op), self)
    }
}

impl<'g> sealed::Operand<'g> for f32 {
    fn beside(self, other: Expr<'g>) -> Expr<'g> {
        other.with(Node::Constant(self))
    }

    // A unary step is cheaper than one that fetches.
    fn right_of(self, lhs: Expr<'g>, op: Binary) -> Expr<'g> {
        match op {
            Binary::Add => lhs.add_scalar(self),
            Binary::Sub => lhs.add_scalar(-self),
            Binary::Mul => lhs.scale(self),
            Binary::Div => lhs.div_scalar(self),
            Binary::Maximum => lhs.clamp(self, f32::INFINITY),
            Binary::Minimum => lhs.clamp(f32::NEG_INFINITY, self),
            Binary::Pow | Binary::Atan2 => lhs.pair(Pair::Arithmetic(op), self),
        }
    }
}

macro_rules! unary_methods {
    (numbers { $($numbers:tt)* } floats { $($floats:tt)* }) => { unary_methods!($($numbers)* $($floats)*); };
    ($($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident($($parameter:ident),*)
        = $function:tt $(, $integral:expr)?;)*) => {
        #[allow(clippy::should_implement_trait, reason = "it has the operator too")]
        impl Expr<'_> {$(
            $(#[$doc])*
            #[must_use]
            pub fn $name(self $(, $parameter: f32)*) -> Self {
                self.unary(Unary::$variant { $($parameter),* })
            }
        )*}
    };
}
unary_operations!(unary_methods);

macro_rules! binary_methods {
    (numbers { $($numbers:tt)* } floats { $($floats:tt)* }) => { binary_methods!($($numbers)* $($floats)*); };
    ($($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident = $($function:expr),+;)*) => {
        #[allow(clippy::should_implement_trait, reason = "it has the operators too")]
        impl<'g> Expr<'g> {$(
            $(#[$doc])*
            #[must_use]
            pub fn $name(self, rhs: impl ExprOperand<'g>) -> Self {
                rhs.right_of(self, Binary::$variant)
            }
        )*}
    };
}
binary_operations!(binary_methods);

macro_rules! comparison_methods {
    ($($(#[$doc:meta])* $name:ident = $op:ident;)*) => {
        impl<'g> Expr<'g> {$(
            $(#[$doc])*
            #[must_use]
            pub fn $name(self, rhs: impl ExprOperand<'g>) -> Self {
                self.pair(Pair::Compare(Comparison::$op), rhs)
            }
        )*}
    };
}
comparisons!(comparison_methods);

macro_rules! operators {
    ($($Trait:ident, $method:ident, $reversed:ident;)*) => {$(
        impl<'g, Rhs: ExprOperand<'g>> $Trait<Rhs> for Expr<'g> {
            type Output = Self;

            fn $method(self, rhs: Rhs) -> Self {
                rhs.right_of(self, Binary::$Trait)
            }
        }

        impl<'g> $Trait<Expr<'g>> for f32 {
            type Output = Expr<'g>;

            fn $method(self, rhs: Expr<'g>) -> Expr<'g> {
                rhs.$reversed(self)
            }
        }
    )*};
}

operators! {
    Add, add, add_scalar;
    Sub, sub, rsub_scalar;
    Mul, mul, scale;
    Div, div, rdiv_scalar;
}

macro_rules! logic {
    ($($Trait:ident, $method:ident = $on_truths:ident;)*) => {$(
        impl $Trait for Expr<'_> {
            type Output = Self;

            fn $method(self, rhs: Self) -> Self {
                self.truth().$on_truths(rhs.truth())
            }
        }
    )*};
}

logic! {
    BitAnd, bitand = minimum;
    BitOr, bitor = maximum;
    BitXor, bitxor = ne;
}

impl Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.eq(0.0)
    }
}

impl Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg {})
    }
}

impl fmt::Debug for Expr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expr").field(&self.node).finish()
    }
}
