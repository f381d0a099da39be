//! The symbolic values that a fused expression is written with.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Neg, Sub};

use warpsmith_kernels::elementwise::{Binary, Unary};
use warpsmith_kernels::{binary_operations, unary_operations};

use super::compile::{Graph, Node, NodeId};
use crate::ops::elementwise::{scalar_on_the_left, scalar_on_the_right};

/// A value inside a [`Fused`](crate::Fused) expression.
///
/// It has the elementwise methods of [`Tensor`](crate::Tensor) and the operators `+ - * /`, with an
/// `f32` constant on either side. It is `Copy`, and cannot leave the closure that it was given to.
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

    fn unary(self, op: Unary) -> Self {
        Expr { node: self.graph.borrow_mut().intern(Node::Unary(op, self.node)), ..self }
    }
}

/// The right side of a binary operation on an [`Expr`]: another one, or an `f32` constant.
pub trait ExprOperand<'g>: sealed::Operand<'g> {}

impl<'g> ExprOperand<'g> for Expr<'g> {}
impl ExprOperand<'_> for f32 {}

mod sealed {
    pub trait Operand<'g> {
        fn right_of(self, lhs: super::Expr<'g>, op: super::Binary) -> super::Expr<'g>;
    }
}

impl<'g> sealed::Operand<'g> for Expr<'g> {
    fn right_of(self, lhs: Self, op: Binary) -> Self {
        Expr {
            node: self.graph.borrow_mut().intern(Node::Binary(op, [lhs.node, self.node])),
            ..self
        }
    }
}

impl<'g> sealed::Operand<'g> for f32 {
    fn right_of(self, lhs: Expr<'g>, op: Binary) -> Expr<'g> {
        lhs.unary(scalar_on_the_right(op, self))
    }
}

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident($($parameter:ident),*)
        = $function:tt;)*) => {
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
    ($($(#[$doc:meta])* $variant:ident: $name:ident, $into:ident, $in_place:ident = $function:expr;)*) => {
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

macro_rules! operators {
    ($($Trait:ident, $method:ident;)*) => {$(
        impl<'g, Rhs: ExprOperand<'g>> $Trait<Rhs> for Expr<'g> {
            type Output = Self;

            fn $method(self, rhs: Rhs) -> Self {
                rhs.right_of(self, Binary::$Trait)
            }
        }

        impl<'g> $Trait<Expr<'g>> for f32 {
            type Output = Expr<'g>;

            fn $method(self, rhs: Expr<'g>) -> Expr<'g> {
                rhs.unary(scalar_on_the_left(Binary::$Trait, self))
            }
        }
    )*};
}

operators! {
    Add, add;
    Sub, sub;
    Mul, mul;
    Div, div;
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
