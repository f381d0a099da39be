//! All-reduce across processes and machines, through NCCL.

use std::ffi::c_int;
use std::fmt;
use std::time::Duration;

use warpsmith_device::{DType, Float};

use super::connection::Connection;
use super::nccl::{self, ID_BYTES, Nccl, UniqueId};
use crate::{Device, Error, Result, Tensor};

const OP: &str = "all_reduce";

/// Room for the text by which ranks compare their calls, in 8-byte words.
const DESCRIPTION_WORDS: usize = 32;

/// Opens the description of a rank that could not prepare its call.
const UNABLE: &str = "cannot take part: ";

/// Long enough for one rank to load or save a model while the others wait.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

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
/// it and its work is done. `examples/nccl.rs` starts a group.
///
/// No call waits for the others for longer than the timeout, which is ten minutes unless it is set.
/// A timeout or a failure in NCCL is an [`Error::Driver`], and aborts the communicator: every later
/// call fails at once, and the ranks that are left can join a new group.
pub struct Communicator {
    connection: Connection,
    /// A stream on which the ranks compare their calls without waiting for their queued work.
    control: Device,
    /// Each rank's description of its call. It is allocated once, so that a rank that is out of
    /// memory can still say so.
    descriptions: Tensor<i64>,
    rank: usize,
    ranks: usize,
}

impl Communicator {
    /// Joins group `id` as `rank` of `ranks`, on `device`'s GPU. Blocks until all have joined.
    pub fn join(device: &Device, id: &CommunicatorId, rank: usize, ranks: usize) -> Result<Self> {
        Self::join_with_timeout(device, id, rank, ranks, DEFAULT_TIMEOUT)
    }

    /// As [`join`](Self::join), with another timeout for the joining and for later calls.
    pub fn join_with_timeout(
        device: &Device,
        id: &CommunicatorId,
        rank: usize,
        ranks: usize,
        timeout: Duration,
    ) -> Result<Self> {
        if rank >= ranks || c_int::try_from(ranks).is_err() {
            return Err(Error::invalid("join", format!("there is no rank {rank} of {ranks}")));
        }
        let Some(stream) = device.stream() else {
            return Err(Error::invalid("join", format!("NCCL needs a real GPU, not {device}")));
        };
        let (nccl, control) = (Nccl::get()?, device.new_stream()?);
        let descriptions = Tensor::zeros(&control, [ranks, DESCRIPTION_WORDS])?;
        stream.context().bind()?;
        let place = (rank as c_int, ranks as c_int);
        let connection = Connection::open(nccl, UniqueId(id.0), place, timeout)?;
        Ok(Self { connection, control, descriptions, rank, ranks })
    }

    /// Sets how long later calls may take. That includes the work that is queued before a sum on
    /// its tensor's stream.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.connection.timeout = timeout;
    }

    /// This process's number in the group.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many processes the group has.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// Replaces `tensor` with the sum over all ranks. f16 and bf16 travel as f32, so the sum is
    /// rounded to them once. NCCL chooses the order of the additions.
    ///
    /// # Errors
    /// - On every rank, if their shapes or types differ or one is out of memory. The tensors keep
    ///   their values, and the group can go on.
    /// - [`Error::Driver`], if the communicator is aborted. The tensor may hold a partial sum.
    pub fn all_reduce<T: Float>(&mut self, tensor: &mut Tensor<T>) -> Result<()> {
        self.sum_as::<T, f32>(tensor)
    }

    /// As [`all_reduce`](Self::all_reduce), but f16 and bf16 travel as they are: half the bytes,
    /// and a rounding after every addition.
    pub fn all_reduce_narrow<T: Float>(&mut self, tensor: &mut Tensor<T>) -> Result<()> {
        self.sum_as::<T, T>(tensor)
    }

    fn sum_as<T: Float, Sent: Float>(&mut self, tensor: &mut Tensor<T>) -> Result<()> {
        self.connection.begin(OP)?;
        self.control.backend().forbid_in_capture(OP)?;
        // All that can fail on one rank alone comes before the ranks agree.
        let prepared = self.prepare::<T, Sent>(tensor);
        let all = self.gather(&match &prepared {
            Ok(_) => format!("{} {:?} sent as {}", T::DTYPE, tensor.shape(), Sent::DTYPE),
            Err(error) => format!("{UNABLE}{error}"),
        })?;
        let packed = prepared?;
        ensure_unanimous(&all)?;
        let Some(mut packed) = packed else { return self.sum_in_place(tensor) };
        self.sum_in_place(&mut packed)?;
        packed.cast_into(tensor)
    }

    /// Makes `tensor` writable, and gives the copy to send if it cannot be sent as it is.
    fn prepare<T: Float, Sent: Float>(
        &self,
        tensor: &mut Tensor<T>,
    ) -> Result<Option<Tensor<Sent>>> {
        self.control.ensure_same(OP, tensor.device())?;
        tensor.view_mut()?;
        if T::DTYPE == Sent::DTYPE && tensor.is_contiguous() {
            return Ok(None);
        }
        // SAFETY: the cast writes every element.
        let mut packed = unsafe { Tensor::uninit(tensor.device(), tensor.shape()) }?;
        tensor.cast_into(&mut packed)?;
        Ok(Some(packed))
    }

    /// `tensor` is contiguous and writable.
    fn sum_in_place<T: Float>(&mut self, tensor: &mut Tensor<T>) -> Result<()> {
        let (device, len, dtype) =
            (tensor.device().clone(), tensor.len(), nccl::data_type(T::DTYPE));
        let mut launch = device.launch();
        let data = launch.write(tensor)?.address();
        // SAFETY: NCCL sums the tensor's `len` elements in place, and the ranks agree on `len`.
        unsafe {
            self.connection.run("ncclAllReduce", &device, launch, |nccl, comm, stream| {
                (nccl.all_reduce)(data, data, len, dtype, nccl::SUM, comm, stream)
            })
        }
    }

    /// Every rank's `text`, or as much of it as fits.
    fn gather(&mut self, text: &str) -> Result<Vec<String>> {
        let mut words = [0i64; DESCRIPTION_WORDS];
        let text = &text.as_bytes()[..text.floor_char_boundary(size_of_val(&words))];
        bytemuck::cast_slice_mut(&mut words)[..text.len()].copy_from_slice(text);
        self.descriptions.select_mut(0, self.rank as isize)?.upload(&words)?;

        let mut launch = self.control.launch();
        let all = launch.write(&mut self.descriptions)?;
        let (ours, all) = (all.add(self.rank * DESCRIPTION_WORDS).address(), all.address());
        let dtype = nccl::data_type(DType::I64);
        // SAFETY: there is a row for every rank, and NCCL gathers in place from a rank's own.
        unsafe {
            self.connection.run("ncclAllGather", &self.control, launch, |nccl, comm, stream| {
                (nccl.all_gather)(ours, all, DESCRIPTION_WORDS, dtype, comm, stream)
            })
        }?;

        let text = |words| String::from_utf8_lossy(bytemuck::cast_slice(words)).replace('\0', "");
        Ok(self.descriptions.to_vec()?.chunks(DESCRIPTION_WORDS).map(text).collect())
    }
}

/// Fails unless all the ranks are ready for the same call. NCCL would hang, or give a wrong sum.
fn ensure_unanimous(descriptions: &[String]) -> Result<()> {
    let find = |is_odd: &dyn Fn(&String) -> bool| (0..).zip(descriptions).find(|(_, d)| is_odd(d));
    if let Some((rank, excuse)) = find(&|theirs| theirs.starts_with(UNABLE)) {
        return Err(Error::invalid(OP, format!("rank {rank} {excuse}")));
    }
    let first = &descriptions[0];
    find(&|theirs| theirs != first).map_or(Ok(()), |(rank, theirs)| {
        Err(Error::invalid(OP, format!("rank {rank} has {theirs}, and rank 0 has {first}")))
    })
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Communicator(rank {} of {}, on {})", self.rank, self.ranks, self.control)
    }
}
