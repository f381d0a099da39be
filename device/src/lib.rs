//! warpsmith.
