//! The kernel that interprets fused expressions.

use warpsmith_device::dispatch::WordType;
use warpsmith_device::{Bool, DType, Float, Param, Shared, bf16, f16, kernel, thread};

use super::operations::{mapped, truth};
use super::{Machine, Map, Program, Step, THREADS, ThreadTile, convert};

/// The width of a pack in [`fused`]: 16 bytes of f32, the widest type that it may meet.
pub const FUSED_WIDTH: usize = 4;
/// The elements that a thread of [`fused`] takes through each step.
pub const FUSED_LANES: usize = 16;
/// The shared memory that [`fused`] needs for each slot of its program.
pub const SLOT_BYTES: u32 = THREADS * size_of::<[f32; FUSED_LANES]>() as u32;

/// The parameters of [`fused`].
pub type FusedMap = Map<Program, { Program::MAX_INPUTS }>;
const _: () = assert!(size_of::<FusedMap>() <= 4096, "the limit on a kernel's parameters");

/// Interprets a [`Program`]. All threads take the same steps, so no branch diverges.
#[kernel(threads = THREADS, min_blocks = 8, tiers = [Sm75, Sm80])]
pub fn fused(p: &FusedMap) {
    let Some(tile) = ThreadTile::of_thread(&p.walk) else { return };
    let slots = Shared::base().add(thread::thread_idx());
    // Each step waits for its own input. With 16-bit elements that leaves too few bytes in flight.
    p.op.for_each_later_input(|index| {
        let input = p.input(index);
        if input.dtype().size() == 2 {
            tile.prefetch::<u16>(&input, &p.walk, 0);
        }
    });
    let values = p.op.run(&mut Thread { p, tile: &tile, slots });
    let Some(tile) = ThreadTile::<FUSED_WIDTH, FUSED_LANES>::afresh(&p.walk) else { return };
    let output = p.output();
    // A program gives no integer but u8.
    match output.dtype().word_type() {
        WordType::U32 | WordType::U64 => tile.store(&output, values),
        WordType::U16 => tile.store::<u16>(
            &output,
            match output.dtype() == DType::F16 {
                true => bytemuck::cast(f16::narrow(values)),
                false => bytemuck::cast(bf16::narrow(values)),
            },
        ),
        WordType::U8 => tile.store::<u8>(
            &output,
            match output.dtype() == DType::Bool {
                true => bytemuck::cast(convert::<Bool, FUSED_LANES>(values)),
                false => convert(values),
            },
        ),
    }
}

/// The 16-byte accesses that move a slot.
const QUADS: usize = FUSED_LANES / 4;

/// One thread of [`fused`]. Its slots are private columns of shared memory, so it needs no barrier.
struct Thread<'a> {
    p: &'a FusedMap,
    tile: &'a ThreadTile<FUSED_WIDTH, FUSED_LANES>,
    slots: Shared<[f32; 4]>,
}

impl Thread<'_> {
    #[inline(always)]
    fn quad(&self, slot: u32, quad: usize) -> Shared<[f32; 4]> {
        self.slots.add((slot * QUADS as u32 + quad as u32) * THREADS)
    }
}

impl Machine<FUSED_LANES> for Thread<'_> {
    #[inline(always)]
    fn step(&self, index: u32) -> Step {
        Program::step_of(Param::of(self.p, &self.p.op), index)
    }

    #[inline(always)]
    fn input(&self, index: u32) -> [f32; FUSED_LANES] {
        let input = self.p.input(index);
        // A program takes no integers.
        match input.dtype().word_type() {
            WordType::U32 | WordType::U64 => self.tile.load(&input).values(),
            WordType::U8 => {
                mapped(&self.tile.load::<Bool>(&input).values(), |flag| truth(flag.get()))
            }
            WordType::U16 => {
                let bits = self.tile.load::<u16>(&input).values();
                match input.dtype() == DType::F16 {
                    true => f16::widen(bytemuck::cast(bits)),
                    false => bf16::widen(bytemuck::cast(bits)),
                }
            }
        }
    }

    #[inline(always)]
    fn slot(&self, index: u32) -> [f32; FUSED_LANES] {
        let mut quads = [[0.0; 4]; QUADS];
        for quad in 0..QUADS {
            quads[quad] = self.quad(index, quad).load();
        }
        bytemuck::cast(quads)
    }

    #[inline(always)]
    fn save(&mut self, index: u32, values: &[f32; FUSED_LANES]) {
        let quads: [[f32; 4]; QUADS] = bytemuck::cast(*values);
        for quad in 0..QUADS {
            self.quad(index, quad).store(quads[quad]);
        }
    }
}
