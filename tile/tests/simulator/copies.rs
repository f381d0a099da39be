//! Copies between global memory, shared memory and registers, and the ring.

use warpsmith_device::{Arch, Param, bf16, cp_async, f16, kernel, tma, warp};
use warpsmith_tile::{
    ElementCopy, GlobalTile, Octets, OperandTile, RegisterTile, Ring, VectorCopy,
};

use super::*;

/// Each copy takes the tile at this corner, which reaches over both of the edges.
const CORNER: [u32; 2] = [8, 16];
const EDGES: [u32; 2] = [37, 43];

impl<T: Float> Params<T> {
    /// The input, or if `column_major` its transpose.
    fn matrix(&self, column_major: bool) -> GlobalTile<T> {
        let matrix = GlobalTile::new(self.input, self.case.edges, [PITCH.into(), 1]);
        if column_major { matrix.transposed() } else { matrix }
    }
}

fn copied(column_major: bool, row: u32, column: u32) -> f32 {
    let (row, column) = (CORNER[0] + row, CORNER[1] + column);
    let (row, column) = if column_major { (column, row) } else { (row, column) };
    if row < EDGES[0] && column < EDGES[1] { input(row, column) } else { 0.0 }
}

#[kernel(threads = 64, shared = 64 << 10, tiers = [Sm80], for T in [f32, bf16])]
fn by_vectors<T: Float>(p: &Params<T>) {
    let Case { orders: [order, _], size, .. } = p.case;
    let (from, layout) = (p.matrix(order.column_major).moved([CORNER[0], 0]), order.layout(size));
    let mut copy = VectorCopy::new(&from, layout, 64);
    copy.advance([0, CORNER[1]]);
    copy.start(Shared::base());
    cp_async::commit();
    cp_async::wait::<0>();
    p.record(size, |at| layout.at(Shared::base()).at(at).load());
}

#[test]
fn vectors_are_copied_with_zeros_past_the_edges() {
    for (order, size) in
        Order::ALL.into_iter().flat_map(|order| [(order, [64, 64]), (order, [64, 128])])
    {
        let case = Case { orders: [order; 2], size, edges: EDGES, other_way: false };
        check(by_vectors::<f32>(), Arch::Sm80, case, size, |r, c| copied(order.column_major, r, c));
        check(by_vectors::<bf16>(), Arch::Sm80, case, size, |r, c| {
            copied(order.column_major, r, c)
        });
    }
}

/// The other way reads the matrix against its grain.
#[kernel(threads = 128, shared = 64 << 10, for T in [f32, f16])]
fn by_elements<T: Float>(p: &Params<T>) {
    let Case { orders: [Order { column_major, chunked }, _], size, other_way, .. } = p.case;
    let layout = Order { column_major: false, chunked }.layout(size);
    let from = p.matrix(column_major).moved([0, CORNER[1]]);
    let mut copy = ElementCopy::new(&from, column_major != other_way, layout, 128);
    copy.advance([CORNER[0], 0]);
    copy.deposit(&copy.fetch(), Shared::base());
    p.record(size, |at| layout.at(Shared::base()).at(at).load());
}

#[test]
fn elements_are_copied_with_zeros_past_the_edges() {
    for order in Order::ALL {
        for (size, other_way) in
            [([64, 64], false), ([32, 32], true), ([16, 128], false), ([64, 16], true)]
        {
            let case = Case { orders: [order; 2], size, edges: EDGES, other_way };
            let expected = |r, c| copied(order.column_major, r, c);
            check(by_elements::<f32>(), Arch::Sm75, case, size, expected);
            check(by_elements::<f16>(), Arch::Sm75, case, size, expected);
        }
    }
}

/// From one tile through registers to another.
#[kernel(threads = 32, shared = 64 << 10, for T in [f32, f16])]
fn through_registers<T: Float>(p: &Params<T>) {
    let from = filled(p.case.orders[0].layout([32, 96]), 0, 0);
    let to = p.case.orders[1].layout([32, 96]).at(Shared::base().add(32 << 10));
    thread::sync_threads();
    OperandTile::<T, 32, 96>::load(&from).store(&to);
    p.record([32, 96], |at| to.at(at).load());
}

#[test]
fn an_operand_is_stored_as_it_was_loaded_on_every_tier() {
    for &arch in Arch::ALL {
        for orders in Order::ALL.map(|from| [from, Order { column_major: false, ..from }]) {
            let case = Case { orders, ..Case::default() };
            check(through_registers::<f32>(), arch, case, [32, 96], input);
            check(through_registers::<f16>(), arch, case, [32, 96], input);
        }
    }
}

#[kernel(threads = 32, for T in [f32, bf16])]
fn clipped<T: Float>(p: &Params<T>) {
    let mut tile = RegisterTile::<32, 48>::ZERO;
    tile.map_at(|_, [row, column]| input(row, column) / 3.0);
    tile.store(&GlobalTile::new(p.output, p.case.edges, [PITCH.into(), 1]));
}

#[test]
fn a_store_rounds_and_stops_at_the_edges() {
    let case = Case { edges: [21, 38], ..Case::default() };
    check(clipped::<f32>(), Arch::Sm75, case, case.edges, |r, c| input(r, c) / 3.0);
    check(clipped::<bf16>(), Arch::Sm75, case, case.edges, |r, c| input(r, c) / 3.0);
}

/// One warp loads tile after tile into a ring of two stages. The other changes each and stores it.
#[kernel(threads = 64, shared = 64 << 10, tiers = [Sm90a], for T in [f32, f16])]
fn round_the_ring<T: Float>(p: &Params<T>) {
    let (Case { size, edges, .. }, maps) = (p.case, Param::of(p, &p.maps));
    let (layout, tops) =
        (SharedLayout::<T>::new(size[0], size[1]), (0..edges[0]).step_by(size[0] as usize));
    let ring = Ring::new(Shared::base(), 2, layout.bytes(), Shared::base().add(2 * layout.bytes()));
    ring.open(1, 1);
    if thread::thread_idx() == warp::SIZE {
        let mut stages = ring.writer();
        for top in tops {
            let (stage, full) = stages.wait_empty();
            full.arrive_expecting(layout.bytes());
            layout.at(stage).start_load(maps.at(0), [0, top as i32], full);
        }
        stages.close();
    } else if thread::thread_idx() < warp::SIZE {
        let mut stages = ring.reader();
        for top in tops {
            let tile = layout.at(stages.wait_full());
            for i in (warp::lane()..size[0] * size[1]).step_by(32) {
                let at = tile.at([i / size[1], i % size[1]]);
                at.store(T::from_f32(top as f32 - at.load().to_f32()));
            }
            tma::fence_shared();
            warp::sync();
            if warp::elect() {
                tile.start_store(maps.at(1), [0, top as i32]);
                tma::wait_stores::<0>();
            }
            stages.release();
        }
    }
}

#[test]
fn the_copy_engine_moves_tiles_round_a_ring() {
    for columns in [16, 32, 128] {
        let case = Case { size: [16, columns], edges: [75, columns - 8], ..Case::default() };
        let expected = |r, c| (r / 16 * 16) as f32 - input(r, c);
        check(round_the_ring::<f32>(), Arch::Sm90a, case, case.edges, expected);
        check(round_the_ring::<f16>(), Arch::Sm90a, case, case.edges, expected);
    }
}

/// The reader holds two of three stages at a time, and adds the word in each to the one before.
#[kernel(threads = 64, shared = 1024, tiers = [Sm90a])]
fn one_stage_behind(p: &Params<f32>) {
    let ring = Ring::new(Shared::base(), 3, 16, Shared::base().add(64));
    ring.open(1, 1);
    if thread::thread_idx() == warp::SIZE {
        let mut stages = ring.writer();
        for step in 0..=10 {
            let (stage, full) = stages.wait_empty();
            stage.cast().store(input(0, step));
            full.arrive();
        }
    } else if thread::thread_idx() < warp::SIZE {
        let mut stages = ring.reader();
        let mut previous = stages.wait_full().cast::<f32>();
        for step in 0..10 {
            let stage = stages.wait_full().cast::<f32>();
            p.output.add(step * PITCH + warp::lane()).store(previous.load() + stage.load());
            stages.release();
            previous = stage;
        }
    }
}

#[test]
fn a_reader_may_keep_the_previous_stage() {
    let expected = |step, _| input(0, step) + input(0, step + 1);
    check(one_stage_behind(), Arch::Sm90a, Case::default(), [10, 32], expected);
}

/// The input, plus twice each value's place.
#[kernel(threads = 32, for T in [f16, bf16])]
fn octets<T: Float>(p: &Params<T>) {
    let parts = [0, 1, 2, 3].map(|comb| {
        let mut part = RegisterTile::<32, 16>::ZERO;
        part.map_at(|_, [row, tooth]| (row + 4 * tooth + comb) as f32);
        part
    });
    let mut tile = RegisterTile::<32, 64, Octets>::interleaved(&parts);
    tile.map_octets_in_turn(p.case.edges[0], |octet| *octet = octet.map(|value| 2.0 * value));
    tile.map_with(&RegisterTile::load(&p.matrix(false)), |value, loaded| value + loaded);
    tile.store(&GlobalTile::new(p.output, p.case.edges, [PITCH.into(), 1]));
}

#[test]
fn interleaved_parts_meet_global_memory_in_octets() {
    for edges in [[32, 64], [1, 8], [17, 40]] {
        let (case, expected) =
            (Case { edges, ..Case::default() }, |r, c| input(r, c) + (2 * (r + c)) as f32);
        check(octets::<f16>(), Arch::Sm80, case, edges, expected);
        check(octets::<bf16>(), Arch::Sm80, case, edges, expected);
    }
}
