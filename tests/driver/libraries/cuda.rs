//! The driver. `STAND_IN_CUDA` sets its version, as 12020 for CUDA 12.2. It refuses modules that
//! have the word in `STAND_IN_REFUSES`.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

const MEMORY_BYTES: usize = 64 << 20;
const OUT_OF_MEMORY: i32 = 2;
const INVALID_PTX: i32 = 218;
const NOT_READY: i32 = 600;

/// Says whether it has finished, and is called again until it has.
type Work = Box<dyn FnMut() -> bool + Send>;

pub struct Stream {
    queued: Mutex<VecDeque<Work>>,
    finished: AtomicUsize,
    /// This much may run while the host only polls.
    started: AtomicUsize,
    is_capturing: AtomicBool,
}

const fn idle() -> Stream {
    Stream {
        queued: Mutex::new(VecDeque::new()),
        finished: AtomicUsize::new(0),
        started: AtomicUsize::new(0),
        is_capturing: AtomicBool::new(false),
    }
}

/// A stream's address, or a small number for the default stream.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(usize);

impl std::ops::Deref for Handle {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        static DEFAULT: Stream = idle();
        if self.0 <= 2 { &DEFAULT } else { unsafe { &*(self.0 as *const _) } }
    }
}

/// A stream, and how much of its work comes before the event.
type Event = Mutex<Option<(Handle, usize)>>;

static ALLOCATIONS: Mutex<BTreeMap<usize, Vec<u128>>> = Mutex::new(BTreeMap::new());

thread_local!(static CONTEXT: Cell<usize> = const { Cell::new(0) });

pub fn queue(stream: Handle, work: impl FnMut() -> bool + Send + 'static) {
    stream.queued.lock().unwrap().push_back(Box::new(work));
}

/// Lets all the queued work run without the host's waiting for it.
pub fn start(stream: Handle) {
    stream.started.store(end(stream), SeqCst);
}

fn end(stream: Handle) -> usize {
    let queued = stream.queued.lock().unwrap();
    stream.finished.load(SeqCst) + queued.len()
}

/// Whether `stream` can get as far as `goal` now.
fn reaches(stream: Handle, goal: usize) -> bool {
    let is_there = || stream.finished.load(SeqCst) >= goal;
    // Two streams may wait for each other's earlier work, so this comes before the lock.
    if !is_there() {
        let mut queued = stream.queued.lock().unwrap();
        while !is_there() && queued[0]() {
            queued.pop_front();
            stream.finished.fetch_add(1, SeqCst);
        }
    }
    is_there()
}

fn wait(stream: Handle, goal: usize) {
    while !reaches(stream, goal) {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

fn copy(to: usize, from: usize, bytes: usize, stream: Handle) {
    queue(stream, move || {
        unsafe { (from as *const u8).copy_to(to as *mut u8, bytes) };
        true
    });
}

succeed!(cuInit cuDeviceGet cuCtxSynchronize cuStreamDestroy_v2);
succeed!(cuDevicePrimaryCtxRelease_v2 cuEventDestroy_v2 cuMemFreeHost cuPointerGetAttributes);
succeed!(cuModuleGetFunction cuModuleUnload cuFuncGetAttribute cuFuncSetAttribute cuLaunchKernelEx);
succeed!(cuGraphInstantiateWithFlags cuGraphDestroy cuGraphExecDestroy cuGraphLaunch);
succeed!(cuTensorMapEncodeTiled);
succeed!(cuTensorMapEncodeIm2col);

export! {
    fn cuDriverGetVersion(version: &mut i32) {
        *version = std::env::var("STAND_IN_CUDA").map_or(13_000, |text| text.parse().unwrap())
    }
    fn cuGetErrorString(_status: i32, text: &mut *const c_char) { *text = c"refused".as_ptr() }
    fn cuDeviceGetCount(count: &mut i32) { *count = 1 }
    fn cuDeviceGetName(name: &mut [u8; 9]) { *name = *b"stand-in\0" }
    fn cuDeviceTotalMem_v2(bytes: &mut usize) { *bytes = MEMORY_BYTES }
    fn cuDevicePrimaryCtxRetain(context: &mut usize) { *context = 1 }
    fn cuCtxGetCurrent(context: &mut usize) { *context = CONTEXT.get() }
    fn cuCtxSetCurrent(context: usize) { CONTEXT.set(context) }
    fn cuDeviceGetAttribute(value: &mut i32, which: i32) {
        *value = match which {
            16 => 4,         // multiprocessors
            38 => 1 << 20,   // L2 cache
            75 => 9,         // major compute capability
            81 => 228 << 10, // shared memory of a multiprocessor
            97 => 227 << 10, // and of a block
            _ => 0,
        }
    }

    fn cuMemAlloc_v2(address: &mut usize, bytes: usize) {
        let mut allocations = ALLOCATIONS.lock().unwrap();
        let used: usize = allocations.values().map(|block| size_of_val(&block[..])).sum();
        if used + bytes > MEMORY_BYTES {
            return OUT_OF_MEMORY;
        }
        let mut block = vec![0u128; bytes.div_ceil(16)];
        *address = block.as_mut_ptr() as usize;
        allocations.insert(*address, block);
    }
    fn cuMemFree_v2(address: usize) { ALLOCATIONS.lock().unwrap().remove(&address) }
    fn cuMemHostAlloc(start: &mut *mut u128, bytes: usize) {
        *start = vec![0; bytes.div_ceil(16)].leak().as_mut_ptr()
    }
    fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, n: usize, on: Handle) { copy(to, from, n, on) }
    fn cuMemcpyDtoHAsync_v2(to: usize, from: usize, n: usize, on: Handle) { copy(to, from, n, on) }
    fn cuMemcpyDtoDAsync_v2(to: usize, from: usize, n: usize, on: Handle) { copy(to, from, n, on) }
    fn cuMemsetD8Async(to: usize, byte: u8, count: usize, stream: Handle) {
        queue(stream, move || {
            (to as *mut u8).write_bytes(byte, count);
            true
        })
    }

    fn cuStreamCreate(stream: &mut usize) { *stream = Box::into_raw(Box::new(idle())) as usize }
    fn cuStreamBeginCapture_v2(stream: Handle) { stream.is_capturing.store(true, SeqCst) }
    fn cuStreamEndCapture(stream: Handle) { stream.is_capturing.store(false, SeqCst) }
    fn cuStreamIsCapturing(stream: Handle, is: &mut i32) { *is = stream.is_capturing.load(SeqCst) as i32 }
    fn cuStreamSynchronize(stream: Handle) { wait(stream, end(stream)) }
    fn cuStreamWaitEvent(stream: Handle, event: &Event) {
        let Some((other, goal)) = *event.lock().unwrap() else { return 0 };
        if !std::ptr::eq(&*stream, &*other) {
            queue(stream, move || reaches(other, goal));
        }
    }

    fn cuEventCreate(event: *mut &Event) { event.write(Box::leak(Box::default())) }
    fn cuEventRecord(event: &Event, stream: Handle) {
        *event.lock().unwrap() = Some((stream, end(stream)))
    }
    fn cuEventSynchronize(event: &Event) {
        let Some((stream, goal)) = *event.lock().unwrap() else { return 0 };
        wait(stream, goal)
    }
    fn cuEventElapsedTime(milliseconds: &mut f32) { *milliseconds = 1e3 }
    fn cuEventQuery(event: &Event) {
        let Some((stream, goal)) = *event.lock().unwrap() else { return 0 };
        reaches(stream, stream.started.load(SeqCst));
        if stream.finished.load(SeqCst) < goal {
            return NOT_READY;
        }
    }

    fn cuModuleLoadDataEx(_module: usize, text: *const c_char) {
        let text = CStr::from_ptr(text).to_string_lossy();
        let is_refused = std::env::var("STAND_IN_REFUSES").is_ok_and(|word| text.contains(&word));
        if is_refused || !(text.starts_with(".version") && text.contains(".entry") && text.ends_with("}\n")) {
            return INVALID_PTX;
        }
    }
}
