//! The operations that a case can name, with their inputs and options.

/// Operations that share their kernels, their reference and their part of the runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`SIGNATURES` lists the operations of each")]
pub enum Family {
    Unary,
    Binary,
    Mask,
    Convert,
    Snake,
    Fused,
    Reduce,
    Normalize,
    Arrange,
    Index,
    Order,
    Random,
    Matmul,
    Quantized,
    Conv,
    Image,
    Attention,
    Rope,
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
        row("sign rsqrt floor ceil round erf softplus", Unary, "x", ""),
        row("elu", Unary, "x", "alpha"),
        row("pow_scalar", Unary, "x", "exponent"),
        row("leaky_relu", Unary, "x", "slope"),
        row("scale", Unary, "x", "factor"),
        row("clamp", Unary, "x", "min max"),
        row("add sub mul div maximum minimum pow atan2 rem", Binary, "lhs rhs", ""),
        row("eq ne lt le gt ge logical_and logical_or logical_xor", Mask, "lhs rhs", ""),
        row("logical_not isnan", Mask, "x", ""),
        row("where", Mask, "lhs rhs condition", ""),
        row("masked_fill", Mask, "x mask", "value"),
        row("cast", Convert, "x", "to"),
        row("contiguous", Convert, "x", ""),
        row("fill", Convert, "x value", ""),
        row("snake", Snake, "x alpha inv_beta", ""),
        row("fused", Fused, "*", "expression"),
        row("sum mean max min any all", Reduce, "x", "axes keepdim"),
        row("var", Reduce, "x", "axes keepdim correction"),
        row("argmax argmin", Reduce, "x", "axis keepdim"),
        row("softmax log_softmax", Normalize, "x", "axis"),
        row("rms_norm layer_norm", Normalize, "x weight? bias? residual?", "eps axis returns"),
        row("cat stack", Arrange, "x*", "axis"),
        row("pad", Arrange, "x", "pad value mode"),
        row("flip", Arrange, "x", "axes"),
        row("repeat", Arrange, "x", "counts"),
        row("tril triu", Arrange, "x", "diagonal"),
        row("index_select gather", Index, "x indices", "axis"),
        row("index_copy index_add", Index, "x indices source", "axis"),
        row("cumsum", Order, "x", "axis"),
        row("sort", Order, "x", "axis descending returns"),
        row("topk", Order, "x", "k axis largest returns"),
        row("rand_like randn_like", Random, "x", "seed"),
        row("sample", Random, "x", "seed temperature top_k top_p"),
        row(
            "matmul",
            Matmul,
            "lhs rhs up? bias? residual? norm_weight?",
            "scale activation slope tf32 precision eps",
        ),
        row("dequantize", Quantized, "blocks indices?", "type"),
        row(
            "quantized_matmul",
            Quantized,
            "x blocks up? bias? residual?",
            "type scale activation slope",
        ),
        row(
            "conv_transpose",
            Conv,
            "x weight bias? residual? second_residual? alpha? inv_beta? input_alpha? input_inv_beta?",
            "stride padding output_padding dilation groups input_slope output_scale \
             activation then slope tf32 precision channels_last packed",
        ),
        row(
            "conv1d conv2d",
            Conv,
            "x weight bias? residual? second_residual? alpha? inv_beta? input_alpha? input_inv_beta?",
            "stride padding dilation groups input_slope output_scale \
             activation then slope tf32 precision channels_last packed",
        ),
        row("max_pool2d", Image, "x", "kernel stride padding dilation ceil_mode"),
        row("avg_pool2d", Image, "x", "kernel stride padding ceil_mode count_include_pad"),
        row("adaptive_avg_pool2d", Image, "x", "size"),
        row("interpolate", Image, "x", "size mode align_corners"),
        row("group_norm", Image, "x weight? bias?", "groups eps activation slope"),
        row(
            "attention",
            Attention,
            "q k v mask? key_lengths? block_table?",
            "scale causal window softcap tf32 precision",
        ),
        row("rope", Rope, "x cos sin positions?", "interleaved"),
        row("all_reduce", AllReduce, "*", ""),
    ]
};

impl Signature {
    /// The signature of `op`, if there is such an operation.
    pub fn of(op: &str) -> Option<&'static Self> {
        SIGNATURES.iter().find(|signature| signature.ops.split(' ').any(|name| name == op))
    }

    /// Where `input` comes among the inputs, if it is one.
    pub fn position(&self, input: &str) -> Option<usize> {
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
