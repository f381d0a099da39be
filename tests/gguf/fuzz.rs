//! Seeded mutations of a good file: each opens or is refused, within a cap on memory and time.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use warpsmith::{Device, Gguf};

use crate::fixture;

const MUTANTS: usize = 10_000;
/// For all the allocations of one mutant, whose file is 10 kB.
const MOST_BYTES: usize = 1 << 20;
/// For one mutant, which takes a fraction of a millisecond.
const MOST_TIME: Duration = Duration::from_secs(30);
/// Of the good file.
const HEADER_BYTES: usize = 1_400;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().saturating_add(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..HEADER_BYTES);
        let extreme = [0, 1 << random.u32(..64), u64::MAX >> random.u32(..64)][random.usize(..3)];
        match random.u32(..4) {
            0 => bytes[at] ^= 1 << random.u32(..8),
            1 => bytes[at] = random.u8(..42),
            2 => bytes[at..at + 8].copy_from_slice(&extreme.to_le_bytes()),
            _ => _ = bytes.remove(at),
        }
    }
    if random.u32(..8) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
    }
}

#[test]
fn no_mutant_panics_hangs_or_takes_much_memory() {
    let (sender, verdicts) = mpsc::channel();
    thread::spawn(move || {
        let (good, folder) =
            (fs::read(fixture("every-type.gguf")).unwrap(), tempfile::tempdir().unwrap());
        let (path, cpu) = (folder.path().join("mutant.gguf"), Device::cpu());
        for seed in 0..MUTANTS as u64 {
            let mut bytes = good.clone();
            mutate(&mut bytes, &mut fastrand::Rng::with_seed(seed));
            fs::write(&path, bytes).unwrap();
            ALLOCATED.set(0);
            let refusals: Vec<_> = match Gguf::open(&path) {
                Ok(file) => file.iter().filter_map(|it| it.convert::<f32>(&cpu).err()).collect(),
                Err(error) => vec![error],
            };
            sender.send((ALLOCATED.get(), refusals)).unwrap();
        }
    });
    let mut opened = 0;
    for seed in 0..MUTANTS {
        let verdict = verdicts.recv_timeout(MOST_TIME);
        let (bytes, refusals) = verdict.unwrap_or_else(|cause| panic!("seed {seed}: {cause}"));
        assert!(bytes <= MOST_BYTES, "seed {seed} allocated {bytes} bytes");
        for refusal in refusals.iter().map(ToString::to_string) {
            assert!(refusal.contains("mutant.gguf"), "seed {seed}: {refusal}");
            opened += usize::from(refusal.contains("holds IQ2_XXS"));
        }
    }
    assert!((MUTANTS / 50..MUTANTS / 2).contains(&opened), "{opened} mutants opened");
}
