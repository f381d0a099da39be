//! The operations that a case can name, with their inputs and options.

/// Operations that share their kernels, their reference and their part of the runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`SIGNATURES` lists the operations of each")]
pub enum Family {
    Unary,
    Binary,
    Convert,
    Snake,
    Fused,
    Reduce,
    Normalize,
    Arrange,
    Matmul,
    Conv,
    AllReduce,
}

/// What some operations accept, beside the option `out`, which all do.
pub struct Signature {
    /// The operations' names, separated by spaces.
    pub ops: &'static str,
    /// Their family.
    pub family: Family,
    /// Input names, the one that sets the type first. A final `*` stands for any ending, and a
    /// final `?` marks an optional input.
    pub inputs: &'static str,
    /// Option names.
    pub options: &'static str,
}

/// Every operation.
pub const SIGNATURES: &[Signature] = {
    use Family::*;
    const fn row(
        ops: &'static str,
        family: Family,
        inputs: &'static str,
        options: &'static str,
    ) -> Signature {
        Signature { ops, family, inputs, options }
    }
    &[
        row("neg abs sqr sqrt recip exp log sin cos tanh sigmoid", Unary, "x", ""),
        row("relu gelu gelu_tanh silu", Unary, "x", ""),
        row("leaky_relu", Unary, "x", "slope"),
        row("scale", Unary, "x", "factor"),
        row("clamp", Unary, "x", "min max"),
        row("add sub mul div maximum minimum", Binary, "lhs rhs", ""),
        row("cast", Convert, "x", "to"),
        row("contiguous", Convert, "x", ""),
        row("fill", Convert, "x value", ""),
        row("snake", Snake, "x alpha inv_beta", ""),
        row("fused", Fused, "*", "expression"),
        row("sum mean max min", Reduce, "x", "axes keepdim"),
        row("argmax argmin", Reduce, "x", "axis keepdim"),
        row("softmax", Normalize, "x", "axis"),
        row("rms_norm layer_norm", Normalize, "x weight? bias?", "eps axis"),
        row("cat", Arrange, "x*", "axis"),
        row("pad", Arrange, "x", "pad value"),
        row("index_select", Arrange, "x indices", "axis"),
        row("matmul", Matmul, "lhs rhs bias? residual?", "scale activation slope tf32 precision"),
        row(
            "conv_transpose",
            Conv,
            "x weight bias? residual? second_residual? alpha? inv_beta?",
            "stride padding output_padding dilation groups input_slope output_scale \
             activation slope tf32 precision channels_last packed",
        ),
        row(
            "conv1d",
            Conv,
            "x weight bias? residual? second_residual? alpha? inv_beta?",
            "stride padding dilation groups input_slope output_scale \
             activation slope tf32 precision channels_last packed",
        ),
        row("all_reduce", AllReduce, "*", ""),
    ]
};

impl Signature {
    /// The signature of `op`, if there is such an operation.
    pub fn of(op: &str) -> Option<&'static Self> {
        SIGNATURES.iter().find(|signature| signature.ops.split(' ').any(|name| name == op))
    }

    /// Where `input` comes among the inputs, if it is one.
    pub(crate) fn position(&self, input: &str) -> Option<usize> {
        self.inputs.split(' ').position(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => input.starts_with(prefix),
            None => input == pattern.trim_end_matches('?'),
        })
    }

    /// The inputs that every call has.
    pub(crate) fn required_inputs(&self) -> impl Iterator<Item = &'static str> {
        self.inputs.split(' ').filter(|pattern| !pattern.ends_with(['*', '?']))
    }

    /// Whether the operations take `option`.
    pub fn has_option(&self, option: &str) -> bool {
        option == "out" || self.options.split_whitespace().any(|name| name == option)
    }
}
