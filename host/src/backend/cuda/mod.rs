//! Real GPUs, through the CUDA driver.
//!
//! A [`Stream`] is what a `Device` holds: a [`Context`] that all streams of the GPU share, a
//! queue of work and a pool of memory. All work reaches the GPU through [`Stream::submit`], which
//! orders it after other streams' use of the same buffers, or records it into a graph.

mod alias;
mod backlog;
mod bindings;
mod buffer;
mod capture;
mod context;
mod copy;
mod current;
pub(crate) mod driver;
mod event;
mod foreign;
mod function;
pub(crate) mod library;
mod modules;
mod overlap;
mod pinned;
mod pool;
mod queue;
mod reports;
mod returns;
mod staging;
mod stream;
mod tensor_map;

pub(crate) use buffer::Buffer;
pub(super) use capture::{Executable, Recorder};
use context::Context;
pub use current::CurrentContext;
pub(crate) use event::Event;
pub(crate) use modules::Modules;
pub(crate) use pinned::Pinned;
pub(crate) use stream::Stream;
