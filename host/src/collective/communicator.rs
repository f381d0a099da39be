//! All-reduce across processes and machines, through NCCL.

use std::ffi::c_int;
use std::fmt;

use warpsmith_device::{DType, Float};

use super::nccl::{self, ID_BYTES, Nccl, UniqueId};
use crate::{Device, Error, Result, Tensor, TensorMut};

const OP: &str = "all_reduce";

/// Room for the text by which ranks compare their calls, in 8-byte words.
const DESCRIPTION_WORDS: usize = 32;

/// Names a group of ranks. One process makes it, and sends its bytes to the others by any means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommunicatorId([u8; ID_BYTES]);

impl CommunicatorId {
    /// A new group. This process then listens for the ranks, and must live until all have joined.
    pub fn new() -> Result<Self> {
        let nccl = Nccl::get()?;
        let mut id = UniqueId([0; ID_BYTES]);
        // SAFETY: `id` has the layout that NCCL writes.
        nccl.check("ncclGetUniqueId", unsafe { (nccl.get_unique_id)(&mut id) })?;
        Ok(Self(id.0))
    }

    /// What to send to the other processes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The id whose [`as_bytes`](Self::as_bytes) these are.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let cause = || format!("an id has {ID_BYTES} bytes, and this has {}", bytes.len());
        bytes.try_into().map(Self).map_err(|_| Error::invalid("CommunicatorId", cause()))
    }
}

/// One rank of a group of processes, each with a GPU. It needs `libnccl.so.2` at run time.
///
/// Every rank must make the same calls in the same order, and each call blocks until all have made
/// it. `examples/nccl.rs` starts a group.
pub struct Communicator {
    nccl: &'static Nccl,
    raw: nccl::Comm,
    /// A stream on which the ranks compare their calls without waiting for their queued work.
    control: Device,
    rank: usize,
    ranks: usize,
}

// SAFETY: NCCL lets any thread use a communicator, one at a time; calls take `&mut self`.
unsafe impl Send for Communicator {}
// SAFETY: as above.
unsafe impl Sync for Communicator {}

impl Communicator {
    /// Joins group `id` as `rank` of `ranks`, on `device`'s GPU. Blocks until all have joined.
    pub fn join(device: &Device, id: &CommunicatorId, rank: usize, ranks: usize) -> Result<Self> {
        if rank >= ranks || c_int::try_from(ranks).is_err() {
            return Err(Error::invalid("join", format!("there is no rank {rank} of {ranks}")));
        }
        let Some(stream) = device.stream() else {
            return Err(Error::invalid("join", format!("NCCL needs a real GPU, not {device}")));
        };
        let (nccl, control) = (Nccl::get()?, device.new_stream()?);
        stream.context().bind()?;
        let mut raw = std::ptr::null_mut();
        // SAFETY: the GPU is current, and the numbers are in range.
        let status = unsafe {
            (nccl.comm_init_rank)(&mut raw, ranks as c_int, UniqueId(id.0), rank as c_int)
        };
        nccl.check("ncclCommInitRank", status)?;
        Ok(Self { nccl, raw, control, rank, ranks })
    }

    /// This process's number in the group.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many processes the group has.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// Queues the replacement of `tensor` with the sum over all ranks. f16 and bf16 travel as f32,
    /// so the sum is rounded to them once. NCCL chooses the order of the additions.
    ///
    /// # Errors
    /// On every rank, if their shapes or types differ.
    pub fn all_reduce<T: Float>(&mut self, tensor: &mut Tensor<T>) -> Result<()> {
        if T::DTYPE == DType::F32 {
            return self.all_reduce_narrow(tensor);
        }
        self.agree(tensor, DType::F32)?;
        let mut wide = tensor.cast::<f32>()?;
        self.sum(&mut wide)?;
        tensor.copy_from(&wide.cast()?)
    }

    /// As [`all_reduce`](Self::all_reduce), but f16 and bf16 travel as they are: half the bytes,
    /// and a rounding after every addition.
    pub fn all_reduce_narrow<T: Float>(&mut self, tensor: &mut Tensor<T>) -> Result<()> {
        self.agree(tensor, T::DTYPE)?;
        self.sum(tensor)
    }

    fn sum<T: Float>(&mut self, tensor: &mut Tensor<T>) -> Result<()> {
        if tensor.is_contiguous() {
            return self.sum_contiguous(&mut tensor.view_mut()?);
        }
        let mut packed = tensor.contiguous()?;
        self.sum_contiguous(&mut packed.view_mut()?)?;
        tensor.copy_from(&packed)
    }

    fn sum_contiguous<T: Float>(&mut self, tensor: &mut TensorMut<'_, T>) -> Result<()> {
        let (device, len, dtype) =
            (tensor.device().clone(), tensor.layout().len(), nccl::data_type(T::DTYPE));
        let mut launch = device.launch();
        let data = launch.write(tensor)?.address();
        // SAFETY: NCCL sums the tensor's `len` elements in place, and the ranks agree on `len`.
        let status = unsafe {
            launch.enqueue(|stream| {
                (self.nccl.all_reduce)(data, data, len, dtype, nccl::SUM, self.raw, stream)
            })
        }?;
        self.nccl.check("ncclAllReduce", status)
    }

    /// Fails on every rank unless all are making the same call. NCCL itself would hang, or give a
    /// wrong sum.
    fn agree<T: Float>(&mut self, tensor: &Tensor<T>, sent_as: DType) -> Result<()> {
        let ours = match self.control.shares_memory_with(tensor.device()) {
            true => format!("{} {:?} sent as {sent_as}", T::DTYPE, tensor.shape()),
            false => format!("a tensor on {}, which is not its GPU", tensor.device()),
        };
        let all = self.gather(&ours)?;
        if let Some(rank) = all.iter().position(|theirs| *theirs != all[0]) {
            return Err(Error::invalid(
                OP,
                format!("rank {rank} has {}, and rank 0 has {}", all[rank], all[0]),
            ));
        }
        self.control.ensure_same(OP, tensor.device())
    }

    /// Every rank's `text`.
    fn gather(&mut self, text: &str) -> Result<Vec<String>> {
        let mut words = [0i64; DESCRIPTION_WORDS];
        bytemuck::cast_slice_mut(&mut words)[..text.len()].copy_from_slice(text.as_bytes());
        let ours = Tensor::from_slice(&self.control, &words, [DESCRIPTION_WORDS])?;
        let mut all = Tensor::<i64>::zeros(&self.control, [self.ranks, DESCRIPTION_WORDS])?;

        let mut launch = self.control.launch();
        let (from, to) = (launch.read(&ours)?.address(), launch.write(&mut all)?.address());
        let dtype = nccl::data_type(DType::I64);
        // SAFETY: `all` has room for the words of every rank.
        let status = unsafe {
            launch.enqueue(|stream| {
                (self.nccl.all_gather)(from, to, DESCRIPTION_WORDS, dtype, self.raw, stream)
            })
        }?;
        self.nccl.check("ncclAllGather", status)?;

        let text = |words| String::from_utf8_lossy(bytemuck::cast_slice(words)).replace('\0', "");
        Ok(all.to_vec()?.chunks(DESCRIPTION_WORDS).map(text).collect())
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and NCCL first finishes the operations in flight.
        unsafe { (self.nccl.comm_destroy)(self.raw) };
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Communicator(rank {} of {}, on {})", self.rank, self.ranks, self.control)
    }
}
