//! The lattices that Hopper's kernel could lay over a problem, and how it then reads and writes.

use warpsmith_device::tma::PixelWalk;
use warpsmith_kernels::conv::hopper::{Access, BOX_POINTS, Boxes, PANEL_POINTS};
use warpsmith_kernels::conv::{Chunk, Grain};

use crate::plan::conv::footprint::{Footprint, OVERHANG};
use crate::plan::conv::{INDEX_LIMIT, divisor};
use crate::plan::units::Units;

/// The widths that strips come near.
const STRIP_WIDTHS: [usize; 2] = [64, 128];

#[derive(Clone, Copy)]
pub(super) struct Sheet {
    pub access: Access,
    pub exit: Grain,
    /// Points from one row to the next.
    pub pitch: usize,
    /// The points by which rows start early, so that pairs are aligned: 0 or 1.
    pub shift: usize,
    /// The strips of an image.
    pub strips: usize,
    pub strip_width: usize,
    /// Points, up to the last that has an output.
    pub columns: usize,
    /// Whether a quad may lie in two columns.
    pub straddles: bool,
}

impl Sheet {
    pub fn all(footprint: &Footprint) -> Vec<Self> {
        let (exit, accesses) = (exit(footprint), accesses(footprint));
        let mut all = Vec::new();
        let (used, has_rows) = (footprint.extents[1].used, footprint.packing.bands.halo[0] > 0);
        let counts = STRIP_WIDTHS.map(|width| (used + width / 2) / width);
        for strips in
            [1].into_iter().chain(counts.into_iter().filter(|&count| count > 1 && has_rows))
        {
            for &access in &accesses {
                let fastest = Self::new(footprint, access, exit, strips);
                // Quads may need padding, which costs products.
                let singles = Self::new(footprint, access, Grain::Singles, strips);
                all.extend(fastest);
                all.extend(
                    singles.filter(|singles| fastest.is_none_or(|it| singles.columns < it.columns)),
                );
            }
        }
        all.retain(|sheet| sheet.strips == 1 || !sheet.access.is_by_engine());
        all
    }

    /// `None` if it needs more than 32-bit indices, or lacks the panels that it is for.
    fn new(footprint: &Footprint, access: Access, exit: Grain, strips: usize) -> Option<Self> {
        let (Footprint { problem, extents: [down, across], .. }, halo) =
            (footprint, footprint.packing.bands.halo);
        let shift = usize::from(access == Access::Pairs && across.origin % 2 != 0);
        let for_quads =
            if exit == Grain::RowQuads { 4usize.div_ceil(problem.filter.steps(1).0) } else { 1 };
        let grain = match access {
            Access::Pairs => for_quads.max(2),
            Access::Panels if down.pitch == 1 => PANEL_POINTS as usize,
            _ => for_quads,
        };
        let straddles = exit == Grain::RowQuads && across.first_output % 4 != 0;
        let (strip_width, pitch) = if strips == 1 {
            let pitch = across.least_pitch(problem, 1, halo[1], shift).next_multiple_of(grain);
            (pitch, pitch)
        } else {
            // Whole sectors of the output.
            let width = across.used.div_ceil(strips).next_multiple_of(16);
            (width, (width + halo[1] + shift + usize::from(straddles)).next_multiple_of(grain))
        };
        let strips = across.used.div_ceil(strip_width);
        let rows = (problem.images * strips).checked_mul(down.pitch)?;
        let reach = (rows + halo[0]).checked_mul(pitch)?.checked_add(halo[1])?;
        let columns =
            (rows - down.pitch + down.used - 1) * pitch + across.used - (strips - 1) * strip_width;
        let sheet = Self { access, exit, pitch, shift, strips, strip_width, columns, straddles };
        if access == Access::Panels && !sheet.has_panels(footprint) {
            return None;
        }
        let is_walked = access != Access::Engine || sheet.walk(footprint).is_some();
        let access = if is_walked { access } else { gathering(footprint) };
        (reach < INDEX_LIMIT - OVERHANG).then_some(Self { access, ..sheet })
    }

    /// Whether its points lie as the inputs do, and no panel has those of two images.
    fn has_panels(&self, Footprint { problem, extents: [down, _], .. }: &Footprint) -> bool {
        let has_tensors_rows = down.pitch == 1 || [down.pitch, self.pitch] == problem.input;
        let is_whole =
            problem.images == 1 || (down.pitch * self.pitch).is_multiple_of(PANEL_POINTS as usize);
        has_tensors_rows && is_whole && !self.straddles
    }

    /// How windows of so many points fall into boxes, which have no buffers yet.
    pub fn boxes(&self, footprint: &Footprint, windows: usize, points: usize) -> Boxes {
        let (vector, len) =
            (size_of::<Chunk>() / footprint.packing.float.size(), BOX_POINTS as usize);
        let lead = footprint.extents[1].origin.rem_euclid(vector as isize) as usize;
        let in_row = (lead + self.pitch).div_ceil(len);
        // The boxes pass by some points between the rows.
        let passed = (in_row * len - self.pitch) * (points - 1).div_ceil(self.pitch);
        let in_window = (points - 1 + passed).div_ceil(len) + 1;
        let [in_row, in_window, in_depth] = [in_row, in_window, windows * in_window].map(divisor);
        Boxes { lead: lead as u32, in_row, in_window, in_depth, buffers: 0, bytes: 0 }
    }

    /// The copy engine's walk over it, if that is within its limits.
    pub fn walk(&self, footprint: &Footprint) -> Option<PixelWalk> {
        let Footprint { problem, extents, packing, .. } = footprint;
        let mut walk = PixelWalk { first: [0; 2], overhang: [0; 2], steps: [1; 2] };
        for (slot, axis, pitch) in [(0, 1, self.pitch), (1, 0, extents[0].pitch)] {
            let (origin, step) = (extents[axis].origin, problem.filter.steps(axis).1);
            let last = origin + ((pitch - 1) * step) as isize;
            walk.first[slot] = origin.try_into().ok()?;
            walk.overhang[slot] = (last + 1 - problem.input[axis] as isize).try_into().ok()?;
            walk.steps[slot] = step.try_into().ok().filter(|&step| step <= 8)?;
            u8::try_from((packing.bands.planes[axis] - 1) * problem.filter.taps[axis].dilation)
                .ok()?;
        }
        Some(walk)
    }
}

fn accesses(footprint: &Footprint) -> Vec<Access> {
    let Footprint { problem, packing, layouts, extents, .. } = footprint;
    // A window must not take in the next group's channels, whose NaN the zeros of the weights would spread.
    let has_own_slabs = problem.filter.groups == 1
        || (problem.filter.inputs * packing.float.size()).is_multiple_of(4 * size_of::<Chunk>());
    let suits_engine = has_own_slabs && packing.fold.is_none() && !footprint.snakes_input;
    let is_plain = !footprint.rectifies_input && packing.units != Units::Split;
    if suits_engine && layouts.input_vectors && is_plain {
        return vec![Access::Engine];
    }
    let has_boxes = suits_engine && layouts.input_rows && problem.filter.steps(1).1 == 1;
    let can_pack = packing.fold.is_none() && packing.units != Units::Split;
    let reads_in_order = (0..2).all(|axis| {
        packing.bands.halo[axis] == 0
            && extents[axis].origin == 0
            && problem.filter.steps(axis).1 == 1
    });
    let has_panels = has_boxes
        && is_plain
        && reads_in_order
        && layouts.input_planes
        && packing.float.size() == 2
        && packing.slabs.is_multiple_of(4);
    let others = [
        has_panels.then_some(Access::Panels),
        has_boxes.then_some(Access::Boxes),
        can_pack.then_some(Access::Packed),
    ];
    others.into_iter().flatten().chain([gathering(footprint)]).collect()
}

fn gathering(footprint: &Footprint) -> Access {
    let Footprint { problem, packing, layouts, .. } = footprint;
    let has_full_chunks =
        (problem.filter.inputs * packing.float.size()).is_multiple_of(size_of::<Chunk>());
    if packing.fold.is_some() {
        Access::Folded
    } else if !has_full_chunks {
        Access::Singles
    } else if layouts.input_vectors {
        Access::Vectors
    } else if layouts.input_pairs
        && problem.filter.steps(1).1 == 1
        && problem.input[1].is_multiple_of(2)
    {
        Access::Pairs
    } else {
        Access::Singles
    }
}

fn exit(footprint: &Footprint) -> Grain {
    let Footprint { problem, packing, layouts, .. } = footprint;
    let phases_divide =
        |most: usize| packing.bands.list.iter().all(|band| most.is_multiple_of(band.phases()));
    let has_rows =
        packing.bands.list.iter().all(|band| band.strips[1].phases == problem.filter.steps(1).0);
    if !layouts.shared_offsets {
        Grain::Singles
    } else if layouts.output_quads
        && problem.output[1].is_multiple_of(4)
        && has_rows
        && phases_divide(8)
    {
        Grain::RowQuads
    } else if layouts.channel_quads && problem.filter.outputs.is_multiple_of(4) && phases_divide(16)
    {
        Grain::ChannelQuads
    } else {
        Grain::Singles
    }
}
