//! The types of a GGUF file's tensors.

use crate::QuantType;

/// How a tensor is stored: `bytes` for every `elements`.
pub(super) struct Storage {
    pub name: &'static str,
    pub elements: usize,
    pub bytes: usize,
    /// The format of its blocks, if it is one that we decode.
    pub format: Option<QuantType>,
}

/// Plain numbers, and then the formats that are listed and not decoded.
const OTHERS: &[(u32, &str, usize, usize)] = &[
    (0, "f32", 1, 4),
    (1, "f16", 1, 2),
    (24, "i8", 1, 1),
    (25, "i16", 1, 2),
    (26, "i32", 1, 4),
    (27, "i64", 1, 8),
    (28, "f64", 1, 8),
    (30, "bf16", 1, 2),
    (9, "Q8_1", 32, 36),
    (15, "Q8_K", 256, 292),
    (16, "IQ2_XXS", 256, 66),
    (17, "IQ2_XS", 256, 74),
    (18, "IQ3_XXS", 256, 98),
    (19, "IQ1_S", 256, 50),
    (21, "IQ3_S", 256, 110),
    (22, "IQ2_S", 256, 82),
    (29, "IQ1_M", 256, 56),
    (34, "TQ1_0", 256, 54),
    (35, "TQ2_0", 256, 66),
    (40, "NVFP4", 64, 36),
    (41, "Q1_0", 128, 18),
];

impl Storage {
    /// That of the type with this number, unless it is unknown.
    pub fn of(id: u32) -> Option<Self> {
        let format = QuantType::ALL.iter().copied().find(|format| format.id() == id);
        let decoded =
            format.map(|format| (id, format.name(), format.block_len(), format.block_bytes()));
        let (_, name, elements, bytes) =
            decoded.or(OTHERS.iter().copied().find(|other| other.0 == id))?;
        Some(Self { name, elements, bytes, format })
    }
}
