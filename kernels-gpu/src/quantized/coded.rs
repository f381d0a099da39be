//! Halves times the whole-number codes on the tensor cores, and those sums times the scales. No weight is rounded.
//!
//! The four lanes of a line share each run, so that one product has one scale for the line, and all its
//! columns are tokens. They work out a quarter of a step's scales each, and pass them on through a table.

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::{Float, Shared, bf16, f16, rolled, warp};
use warpsmith_tile::{HalfStrip, PaddedTile, RegisterTile, Strip};

use super::product::{Sums, Task};
use super::stream::{LINES, QUARTERS, STEP, Stream, pitch};
use super::tokens::Tokens;
use super::{CodedRun, Format, RUN};

pub(super) struct Coded<const TOKENS: usize> {
    /// A row for each line, and a column for each token.
    sums: RegisterTile<{ LINES as usize }, TOKENS>,
    tokens: Tokens<TOKENS>,
}

impl<F: Format, const TOKENS: usize> Sums<F> for Coded<TOKENS> {
    const TOKENS: u32 = TOKENS as u32;
    const OWN_BYTES: u32 = LINES * Table::pitch::<F>();

    #[inline(always)]
    fn new(task: &Task) -> Self {
        let tokens = Tokens::new(task);
        tokens.start(task, task.steps.start);
        Coded { sums: RegisterTile::ZERO, tokens }
    }

    #[inline(always)]
    fn add(&mut self, task: &Task, stream: &Stream<F>, step: u32) {
        let table = Table::fill(task.own_memory, stream);
        self.tokens.wait(task);
        if step + 1 < task.steps.end {
            self.tokens.start(task, step + 1);
        }
        match task.x.dtype.float_type() {
            Some(FloatType::F16) => self.add_halves::<F, f16>(task, stream, &table, step),
            // The plan sends only halves here.
            Some(FloatType::BF16 | FloatType::F32) | None => {
                self.add_halves::<F, bf16>(task, stream, &table, step)
            }
        }
    }

    #[inline(always)]
    fn store(&self, to: &PaddedTile, _: u32) {
        self.sums.store_padded_transposed(to);
    }
}

impl<const TOKENS: usize> Coded<TOKENS> {
    /// The runs of a *part* of a step, whose code is unrolled so that most of a format's shifts are constants. With
    /// more, ptxas would start more than it has registers for.
    const PART: usize = 64 / TOKENS;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add_halves<F: Format, T: Float>(
        &mut self,
        task: &Task,
        stream: &Stream<F>,
        table: &Table,
        step: u32,
    ) {
        let has_offset = stream.own_codes(0, 0)[0].has_offset;
        // ptxas would copy one word to all the registers of each product, if it knew that they are the same.
        let one = |lane: u32| {
            if has_offset { warp::shuffle(bytemuck::cast(T::narrow([1.0; 2])), lane) } else { 0 }
        };
        let ones =
            [HalfStrip::<T>::from_words([one(0), one(1)]), HalfStrip::from_words([one(2), one(3)])];
        let runs = F::GEOMETRY.scaled / RUN;
        let parts = STEP / (Self::PART * RUN) as u32;
        for first in rolled(0..parts).map(|part| part % parts * Self::PART as u32) {
            let (tokens, table) =
                (self.tokens.reader(task, step, first), table.skip::<F>(first / runs as u32));
            let mut scales = [[CodedRun::default(); 2]; 2];
            for entry in 0..Self::PART / runs {
                let codes = |strip: usize, run: usize| {
                    stream.own_codes(strip, first / 2 + run as u32 / 2)[run % 2]
                };
                if entry % 2 == 0 {
                    scales = [
                        table.two::<F>(0, entry, codes(0, 0)),
                        table.two::<F>(1, entry, codes(1, 0)),
                    ];
                }
                let [upper, lower] = [scales[0][entry % 2], scales[1][entry % 2]];
                let (mut with_levels, mut with_ones) = (RegisterTile::ZERO, RegisterTile::ZERO);
                for run in entry * runs..(entry + 1) * runs {
                    let levels = [
                        codes(0, run).first_levels::<T>(upper.zero),
                        codes(1, run).first_levels(lower.zero),
                    ];
                    for across in 0..TOKENS / 8 {
                        let x = tokens(across, run);
                        with_levels.add_half_strips(levels, x, across);
                        if has_offset {
                            with_ones.add_half_strips(ones, x, across);
                        }
                    }
                }
                self.sums.add_scaled(&with_levels, [upper.scale, lower.scale]);
                if has_offset {
                    self.sums.add_scaled(&with_ones, [upper.offset, lower.offset]);
                }
            }
        }
    }
}

/// For each line of a warp, a step's scales, then its offsets and its zeros if it has any. It points at this
/// lane's first line.
struct Table(Shared<u8>);

impl Table {
    const fn entries<F: Format>() -> u32 {
        STEP / F::GEOMETRY.scaled as u32
    }

    const fn pitch<F: Format>() -> u32 {
        pitch(3 * 4 * Self::entries::<F>())
    }

    #[inline(always)]
    fn at<F: Format>(&self, strip: usize, field: u32, entry: u32) -> Shared<f32> {
        let line = self.0.add(8 * strip as u32 * const { Self::pitch::<F>() });
        line.cast().add(field * const { Self::entries::<F>() } + entry)
    }

    /// A barrier must follow.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn fill<F: Format>(memory: Shared<u8>, stream: &Stream<F>) -> Self {
        let [row, quarter] = Strip::<u8>::own_place();
        let (table, own) = (
            Table(memory.add(row * const { Self::pitch::<F>() })),
            const { Self::entries::<F>() } / QUARTERS,
        );
        for strip in 0..2 {
            let ([a, b], [c, d]) = (
                stream.scales(strip, 2 * (quarter % QUARTERS)),
                stream.scales(strip, 2 * (quarter % QUARTERS) + 1),
            );
            let runs = [a.centred(), b.centred(), c.centred(), d.centred()];
            for field in 0..if a.has_offset { 3 } else { 1 } {
                let of = |run: usize| [runs[run].scale, runs[run].offset, runs[run].zero][field];
                let to = table.at::<F>(strip, field as u32, own * quarter);
                if own == 4 {
                    to.store_array([of(0), of(1), of(2), of(3)])
                } else {
                    to.store_array([of(0), of(2)])
                }
            }
        }
        table
    }

    /// The entries from one on.
    #[inline(always)]
    fn skip<F: Format>(&self, entries: u32) -> Self {
        Table(self.at::<F>(0, 0, entries).cast())
    }

    /// Two entries, as runs that are otherwise `like` this one.
    #[inline(always)]
    fn two<F: Format>(&self, strip: usize, first: usize, like: CodedRun) -> [CodedRun; 2] {
        let (field, mut runs) =
            (|field: u32| self.at::<F>(strip, field, first as u32).load_array::<2>(), [like; 2]);
        let scales = field(0);
        (0..2).for_each(|i| runs[i].scale = scales[i]);
        if like.has_offset {
            let (offsets, zeros) = (field(1), field(2));
            (0..2).for_each(|i| (runs[i].offset, runs[i].zero) = (offsets[i], zeros[i]));
        }
        runs
    }
}
