//! Turns plans into launches, for a real GPU and the simulator alike; one file per family.

pub(crate) mod conv;
pub(crate) mod elementwise;
pub(crate) mod gather;
pub(crate) mod matmul;
pub(crate) mod normalize;
pub(crate) mod reduce;
pub(crate) mod transpose;
