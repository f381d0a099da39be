//! Windows whose points are neighbours in aligned rows of the tensor. The copy engine brings a *box* of 32
//! points by a window's channels, and a warp transposes it into the window.
//!
//! The warps take the boxes in turn, from one window and one item on into the next. Each has buffers of
//! its own, and orders a box for one as soon as it has emptied it.

use warpsmith_device::tma::{self, Swizzle};
use warpsmith_device::{Float, Mbarrier, Param, Shared, opaque, rolled, thread, warp};
use warpsmith_tile::{OperandTile, Ring, SharedLayout, slice_depth};

use super::gather::{GATHER_WARPS, put};
use super::{Params, window_layout};
use crate::conv::map_channels;
use crate::index::Divisor;
use crate::math::leaky_relu;

/// The points of a box.
pub const BOX_POINTS: u32 = 32;

/// After its buffers, a warp has so many bytes for the points that no window wants, and for its barriers.
const SPARE_BYTES: u32 = 1024;
const WASTE_BYTES: u32 = 512;

/// How the windows fall into boxes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Boxes {
    /// The points by which a row's first box starts before that row of the lattice, to be aligned.
    pub lead: u32,
    /// The boxes of a row.
    pub in_row: Divisor,
    /// Those of a window, of which the last may be empty.
    pub in_window: Divisor,
    /// Those of a depth: at most 32.
    pub in_depth: Divisor,
    /// The buffers of a warp: 1 or 2.
    pub buffers: u32,
    /// The bytes of each.
    pub bytes: u32,
}

impl Boxes {
    /// The swizzle of a box. Nothing but `ldmatrix` needs one.
    pub const fn swizzle(element_bytes: usize) -> Swizzle {
        if element_bytes == 2 { Swizzle::Bytes64 } else { Swizzle::None }
    }

    /// The shared memory of all the warps.
    #[inline(always)]
    pub const fn shared_bytes(buffers: u32, bytes: u32) -> u32 {
        if buffers == 0 { 0 } else { GATHER_WARPS * (buffers * bytes + SPARE_BYTES) }
    }
}

/// One of a warp's boxes. The lanes have worked out those of any depth of its item, one each.
struct Cursor {
    item: u32,
    /// The item's first window, counted over all the block's.
    first_window: u32,
    /// Its number in the item.
    number: u32,
    group: u32,
    /// Where this lane's box starts in the tensor: the column, the row and the image.
    corner: [i32; 3],
    /// The point of its window at which it starts, which may be negative; and below that, a byte each for the
    /// end and the start of its points that belong there.
    destination: i32,
}

impl Cursor {
    /// A warp's first box.
    #[inline(always)]
    fn first<T: Float>(p: &Params<T>, warp: u32) -> Self {
        let mut cursor = Cursor {
            item: thread::block_idx_x(),
            first_window: 0,
            number: warp,
            group: 0,
            corner: [0; 3],
            destination: 0,
        };
        cursor.enter_item(p);
        cursor
    }

    #[inline(always)]
    fn exists<T: Float>(&self, p: &Params<T>) -> bool {
        self.item < p.schedule.items
    }

    /// Moves on to the warp's next box.
    #[inline(always)]
    fn advance<T: Float>(&mut self, p: &Params<T>) {
        self.number += GATHER_WARPS;
        if self.number >= p.depths * p.boxes.in_depth.get() {
            self.enter_item(p);
        }
    }

    /// Finds the item that has the box's number, and this lane's box in that.
    #[inline(always)]
    fn enter_item<T: Float>(&mut self, p: &Params<T>) {
        let boxes = p.depths * p.boxes.in_depth.get();
        while self.number >= boxes {
            (self.number, self.item) =
                (opaque(self.number - boxes), self.item + thread::grid_dim_x());
            self.first_window += p.depths * p.window_count.get();
        }
        let (Boxes { lead, in_row, in_window, in_depth, .. }, pitch) =
            (&p.boxes, &p.strips.lattice.width);
        let item = p.item(self.item.min(p.schedule.items - 1));
        let (window, later) = in_window.div_rem(warp::lane().min(in_depth.get() - 1));
        let window = Param::of(p, &p.windows).at(window).load();
        let start = item.first_column + window.start;
        let (row, x) = pitch.div_rem(start);
        let (rows, number) = in_row.div_rem((x + lead) / BOX_POINTS + later);
        let (row_start, x) =
            ((row + rows) * pitch.get(), (number * BOX_POINTS) as i32 - *lead as i32);
        let (site, _) = p.strips.locate(row_start);
        let [y, left] = p.input.position(&site, [window.plane[0].into(), 0]);
        let point = row_start.wrapping_sub(start) as i32 + x;
        let end = (pitch.get() as i32 - x)
            .min(p.window_points as i32 - point)
            .clamp(0, BOX_POINTS as i32);
        (self.group, self.corner) = (item.group, [left as i32 + x, y as i32, site.image as i32]);
        self.destination = point << 16 | end << 8 | (-x).max(-point).clamp(0, end);
    }

    /// Has the engine bring the box, unless its window wants none of it.
    #[inline(always)]
    fn order<T: Float>(&self, p: &Params<T>, buffer: Shared<u8>, full: Mbarrier) {
        let (depth, lane) = p.boxes.in_depth.div_rem(self.number);
        let ([x, y, image], destination) = (self.corner, warp::shuffle(self.destination, lane));
        let channel = self.group * p.input.channels + depth * p.window_slabs * slice_depth::<T>();
        let at = [
            warp::shuffle(x, lane),
            warp::shuffle(y, lane),
            channel as i32,
            warp::shuffle(image, lane),
        ];
        let is_wanted = (destination >> 8 ^ destination) & 0xff != 0;
        if self.exists(p) && warp::elect() {
            full.arrive_expecting(if is_wanted { p.boxes.bytes } else { 0 });
            if is_wanted {
                tma::load(buffer, Param::of(p, &p.map), at, full);
            }
        }
        warp::sync();
    }
}

/// All that one of the [`GATHER_WARPS`] does.
#[inline(always)]
pub(super) fn load_windows<T: Float, const SPLIT: bool>(
    p: &Params<T>,
    warp: u32,
    memory: Shared<u8>,
    ring: &Ring,
) {
    let Boxes { buffers, bytes, .. } = p.boxes;
    let memory = memory.add(warp * (buffers * bytes + SPARE_BYTES));
    let waste = memory.add(buffers * bytes);
    let buffer = |turn: u32| {
        let index = turn & (buffers - 1);
        (memory.add(index * bytes), Mbarrier::at(waste.add(WASTE_BYTES).cast().add(index)))
    };
    if warp::elect() {
        (0..buffers).for_each(|turn| buffer(turn).1.init(1));
        Mbarrier::publish_init();
    }
    warp::sync();

    let mut ahead = Cursor::first(p, warp);
    // The boxes that are on their way: their windows and their destinations.
    let mut ordered = [None; 2];
    for turn in rolled(0..u32::MAX) {
        let (memory, full) = buffer(turn);
        if let Some((window, destination)) = ordered[0] {
            let (lap, stage) = p.window_ring.stages.div_rem(window);
            let (window, window_full) = ring.wait_empty_at(lap, stage);
            full.wait((turn >> (buffers - 1)).wrapping_sub(1) % 2);
            transpose::<T, SPLIT>(p, memory, window, destination, waste);
            tma::fence_shared();
            warp::sync();
            if warp::elect() {
                window_full.arrive();
            }
            warp::sync();
        } else if turn >= buffers {
            break;
        }
        ahead.order(p, memory, full);
        let (_, lane) = p.boxes.in_depth.div_rem(ahead.number);
        let window = ahead.first_window + p.boxes.in_window.quotient(ahead.number);
        let newest = ahead.exists(p).then_some((window, warp::shuffle(ahead.destination, lane)));
        ordered = if buffers == 1 { [newest, None] } else { [ordered[1], newest] };
        ahead.advance(p);
    }
}

/// Writes those points of a box that belong in a window, and applies the leaky ReLU.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn transpose<T: Float, const SPLIT: bool>(
    p: &Params<T>,
    from: Shared<u8>,
    window: Shared<u8>,
    destination: i32,
    waste: Shared<u8>,
) {
    let (points, down) =
        (destination as u32 & 0xff..destination as u32 >> 8 & 0xff, destination >> 16);
    let (window, channels) =
        (window_layout::<T>(SPLIT || p.window_slabs == 4).at(window), 2 * slice_depth::<T>());
    let rectified =
        |slope: f32, chunk| map_channels::<T>(chunk, |_, value| leaky_relu(value, slope));
    for pair in rolled(0..if points.is_empty() { 0 } else { p.window_slabs / 2 }) {
        let from = from.add(pair * channels * BOX_POINTS * size_of::<T>() as u32);
        let to = window.columns(pair * channels, channels);
        if size_of::<T>() == 2 {
            let from = SharedLayout::<T>::new(32, BOX_POINTS).at(from).transposed();
            let mut turned = OperandTile::<T, { BOX_POINTS as usize }, 32>::load(&from);
            if let Some(slope) = p.input.slope {
                turned.map_words(|words| rectified(slope, words));
            }
            turned.store_some(points.clone(), down, &to, waste);
        } else {
            // A lane takes each point.
            let (lane, mut chunks) = (warp::lane(), [[0; 4]; 4]);
            (0..16).for_each(|i| {
                chunks[i / 4][i % 4] = from.cast().add(i as u32 * BOX_POINTS + lane).load()
            });
            if let Some(slope) = p.input.slope {
                (0..4).for_each(|i| chunks[i] = rectified(slope, chunks[i]));
            }
            if points.contains(&lane) {
                let to = to.vectors::<8>(lane.wrapping_add_signed(down));
                (0..4).for_each(|i| put::<T, SPLIT>([to[i], to[4 + i]], chunks[i], true));
            }
            warp::sync();
        }
    }
}
