//! The scales of a step. Two lanes work out those of a line, and pass them on through shared memory.

use core::marker::PhantomData;

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::{Float, Shared, bf16, f16};
use warpsmith_tile::{HalfStrip, Strip};

use super::product::{LINES, STEP};
use super::run::level_unit;
use super::stream::{Staged, head_share, pitch};
use super::{CodedRun, Format, RUN};

/// What turns the codes of a run, or of a pair, into weights.
#[derive(Clone, Copy)]
pub(super) struct Scaling {
    pub scale: f32,
    pub offset: f32,
    pub lowest_level: u32,
}

/// Each line has a step's scales. If it has offsets, those follow, and the lowest levels, and a vector of units.
pub(super) struct Scales<F> {
    memory: Shared<u8>,
    /// The type of the tokens.
    halves: FloatType,
    format: PhantomData<F>,
}

impl<F: Format> Scales<F> {
    const ENTRIES: u32 = STEP / F::GEOMETRY.scaled as u32;
    const FIELDS: usize = if F::GEOMETRY.has_offset { 3 } else { 1 };
    const PITCH: u32 = pitch(4 * Self::FIELDS as u32 * Self::ENTRIES + 16);
    pub const SHARED_BYTES: u32 = LINES * Self::PITCH;

    #[inline(always)]
    pub fn new(memory: Shared<u8>, halves: FloatType) -> Self {
        let ([row, quarter], scales) =
            (Strip::<u8>::own_place(), Scales { memory, halves, format: PhantomData });
        if F::GEOMETRY.has_offset {
            scales.at(row, Self::FIELDS, quarter).store(scales.twice(level_unit(halves)));
        }
        scales
    }

    /// A barrier must follow.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn fill(&self, step: &Staged<F>) {
        let ([line, half], runs) = (head_share(), F::GEOMETRY.scaled / RUN);
        let (pairs, mut fields) = (step.scales(), [[0; 8]; 3]);
        for entry in 0..Self::ENTRIES as usize / 2 {
            let run: CodedRun = pairs[entry * runs / 2][entry * runs % 2];
            let run = if F::GEOMETRY.has_offset { run.centred() } else { run };
            fields[0][entry] = run.scale.to_bits();
            fields[1][entry] = run.offset.to_bits();
            fields[2][entry] = self.twice(run.lowest_level(self.halves));
        }
        for field in 0..Self::FIELDS {
            for four in 0..Self::ENTRIES / 8 {
                let to = self.at(line, field, half * Self::ENTRIES / 2 + 4 * four);
                to.store_array::<4>(fields[field].as_chunks().0[four as usize]);
            }
        }
    }

    /// The four entries with this number, of this lane's line in a strip. With no offset, only their scales are set.
    #[inline(always)]
    pub fn four(&self, strip: u32, number: u32) -> [Scaling; 4] {
        let mut fields = [[0; 4]; 3];
        for field in 0..Self::FIELDS {
            fields[field] =
                self.at(8 * strip + Strip::<u8>::own_place()[0], field, 4 * number).load_array();
        }
        core::array::from_fn(|i| Scaling {
            scale: f32::from_bits(fields[0][i]),
            offset: f32::from_bits(fields[1][i]),
            lowest_level: fields[2][i],
        })
    }

    /// Two strips whose levels are all one unit. If ptxas knew that, it would write them afresh for each product.
    #[inline(always)]
    pub fn units<T>(&self) -> [HalfStrip<T>; 2] {
        let own = self.at(Strip::<u8>::own_place()[0], Self::FIELDS, 0);
        let [a, b, c, d] = if F::GEOMETRY.has_offset { own.load_array() } else { [0; 4] };
        [[a, c], [b, d]].map(HalfStrip::from_words)
    }

    /// `value`, in both halves of a word.
    #[inline(always)]
    fn twice(&self, value: f32) -> u32 {
        match self.halves == FloatType::F16 {
            true => bytemuck::cast(f16::narrow([value; 2])),
            false => bytemuck::cast(bf16::narrow([value; 2])),
        }
    }

    #[inline(always)]
    fn at(&self, line: u32, field: usize, entry: u32) -> Shared<u32> {
        self.memory.add(line * Self::PITCH).cast().add(field as u32 * Self::ENTRIES + entry)
    }
}
