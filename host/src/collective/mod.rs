//! Summing one tensor per rank, within a process or across processes.

mod communicator;
mod connection;
mod local;
mod nccl;

pub use communicator::{Communicator, CommunicatorId};
pub use local::all_reduce;
