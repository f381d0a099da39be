//! One line of a staged tile, walked by its team.

use bytemuck::Zeroable;
use core::ops::Range;
use warpsmith_device::dispatch::FloatType;
use warpsmith_device::{Float, Global, Shared, warp};

use super::Team;
use super::patch::{VECTOR_BYTES, Vector, width};

/// The vectors of each table that a thread asks for at once, as a load that misses the cache is slow.
const TABLE_LOADS: usize = 4;

/// A line in shared memory. A team with nothing to do has one of length 0.
///
/// A thread takes its elements in *groups*: vectors if the line is packed, else *quads* of four that
/// are one team size apart. What is left over goes one at a time.
#[derive(Clone, Copy)]
pub struct Line<T> {
    /// The first element.
    pub first: Shared<T>,
    /// The distance between elements.
    pub stride: u32,
    /// The number of elements.
    pub len: u32,
    /// The stride is 1, and the line is worth reading in vectors.
    pub packed: bool,
    /// The threads that share it.
    pub team: Team,
}

impl<T: Float> Line<T> {
    /// Folds this thread's elements: `absorb` runs over each group from `identity`, and `combine`
    /// joins the groups, which keeps every chain of roundings short.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn fold<A: Copy>(
        &self,
        identity: A,
        absorb: impl Fn(A, f32) -> A,
        combine: impl Fn(A, A) -> A,
    ) -> A {
        let mut total = identity;
        self.for_each_group(identity, absorb, |part, _| total = combine(total, part));
        total
    }

    /// Runs `absorb` over each of this thread's groups from `identity`, and visits the results in
    /// order, each with the index of its group's first element.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn for_each_group<A: Copy>(
        &self,
        identity: A,
        absorb: impl Fn(A, f32) -> A,
        mut visit: impl FnMut(A, u32),
    ) {
        let Team { member, size, .. } = self.team;
        let absorb_four =
            |part, [a, b, c, d]: [f32; 4]| absorb(absorb(absorb(absorb(part, a), b), c), d);

        let done;
        if self.packed {
            let body = self.vectors();
            for index in stepping(member..body.start, size) {
                visit(absorb(identity, self.load(index)), index);
            }
            for index in stepping(body.start + member * width::<T>()..body.end, size * width::<T>())
            {
                let (vector, mut part) = (self.first.add(index).cast().load(), identity);
                for q in 0..width::<T>() / 4 {
                    part = absorb_four(part, widen::<T>(vector, q));
                }
                visit(part, index);
            }
            done = body.end;
        } else {
            done = self.in_quads();
            for index in stepping(member..done, 4 * size) {
                visit(absorb_four(identity, self.quad(index, |i| self.load(i))), index);
            }
        }
        for index in stepping(done + member..self.len, size) {
            visit(absorb(identity, self.load(index)), index);
        }
    }

    /// The index of the first element that `matches` in the group that starts at `index`. There
    /// must be one.
    #[inline(always)]
    pub fn find_in_group(&self, mut index: u32, matches: impl Fn(f32) -> bool) -> u32 {
        while !matches(self.load(index)) {
            index += if self.packed { 1 } else { self.team.size };
        }
        index
    }

    /// Replaces each element by `map(element, coefficients)`. The whole warp calls it together.
    ///
    /// Each of the `tables` has a coefficient for every index; a null one gives its default. Unless
    /// `pitch` is 0, it has a copy for each alignment, each one `pitch` and so one element further.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn update<const K: usize>(
        &self,
        mut tables: [(Global<T>, T); K],
        pitch: u32,
        map: impl Fn(f32, [f32; K]) -> f32,
    ) {
        let Team { member, size, .. } = self.team;
        for (table, _) in &mut tables {
            let skew = self.first.address().wrapping_sub(table.address() as u32) % VECTOR_BYTES;
            if !table.is_null() {
                *table = table.add(skew / size_of::<T>() as u32 * pitch);
            }
        }
        let coefficient = |(table, default): (Global<T>, T), index: u32| match table.is_null() {
            true => default,
            false => table.add(index).load_often(),
        };
        let map_quad = |mut quad: [f32; 4], coefficients: [[f32; 4]; K]| {
            for i in 0..4 {
                quad[i] = map(quad[i], each(coefficients, |quad| quad[i]));
            }
            T::narrow(quad)
        };
        let update_each = |indices: Range<u32>| {
            for index in stepping(indices.start + member..indices.end, size) {
                let coefficients = each(tables, |table| coefficient(table, index).to_f32());
                self.place(index).store(T::from_f32(map(self.load(index), coefficients)));
            }
        };

        // Vectors need the tables aligned as the line is. Without them, a thread writes elements
        // that others have read.
        let mut packed = self.packed;
        for k in 0..K {
            let table = tables[k].0;
            packed &= table.is_null()
                | (table.address() as u32 ^ self.first.address()).is_multiple_of(VECTOR_BYTES);
        }
        warp::sync();

        let done;
        if packed {
            let body = self.vectors();
            update_each(0..body.start);
            let fetch = |k: usize, index: u32| match tables[k] {
                (table, default) if table.is_null() => join([[default; 4]; 2]),
                (table, _) => table.add(index).cast().load_often(),
            };
            let indices = body.start + member * width::<T>()..body.end;
            ahead(indices, size * width::<T>(), fetch, |index, coefficients: [Vector; K]| {
                let at = self.first.add(index).cast();
                let vector = at.load();
                let half =
                    |q| map_quad(widen::<T>(vector, q), each(coefficients, |c| widen::<T>(c, q)));
                at.store(join([half(0), half(width::<T>() / 4 - 1)]));
            });
            done = body.end;
        } else {
            done = self.in_quads();
            for index in stepping(member..done, 4 * size) {
                let coefficients =
                    each(tables, |table| self.quad(index, |i| coefficient(table, i).to_f32()));
                let quad = map_quad(self.quad(index, |i| self.load(i)), coefficients);
                for i in 0..4 {
                    self.place(index + i as u32 * size).store(quad[i]);
                }
            }
        }
        update_each(done..self.len);
    }

    /// The indices that aligned vectors cover.
    #[inline(always)]
    fn vectors(&self) -> Range<u32> {
        let head = self.first.address().wrapping_neg() % VECTOR_BYTES / size_of::<T>() as u32;
        let head = head.min(self.len);
        head..self.len - (self.len - head) % width::<T>()
    }

    /// How many elements, from the first, give every member whole quads.
    #[inline(always)]
    fn in_quads(&self) -> u32 {
        self.len & !(4 * self.team.size - 1)
    }

    #[inline(always)]
    fn quad<V>(&self, index: u32, load: impl Fn(u32) -> V) -> [V; 4] {
        let step = self.team.size;
        [load(index), load(index + step), load(index + 2 * step), load(index + 3 * step)]
    }

    #[inline(always)]
    fn place(&self, index: u32) -> Shared<T> {
        self.first.add(index * self.stride)
    }

    #[inline(always)]
    fn load(&self, index: u32) -> f32 {
        self.place(index).load().to_f32()
    }
}

/// `step_by` without its division.
#[inline(always)]
fn stepping(mut indices: Range<u32>, step: u32) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let index = indices.start;
        indices.start += step;
        (index < indices.end).then_some(index)
    })
}

/// Visits each index with `fetch(k, index)` of each of `K` tables, fetching several steps ahead.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn ahead<const K: usize>(
    indices: Range<u32>,
    step: u32,
    fetch: impl Fn(usize, u32) -> Vector,
    visit: impl Fn(u32, [Vector; K]),
) {
    let (batch, end) = (if K == 0 { 1 } else { TABLE_LOADS }, indices.end);
    for first in stepping(indices, batch as u32 * step) {
        let mut fetched = [[Vector::zeroed(); K]; TABLE_LOADS];
        for b in 0..batch {
            let index = first + b as u32 * step;
            for k in 0..K {
                // Fetching the first again is cheaper than a branch.
                fetched[b][k] = fetch(k, if index < end { index } else { first });
            }
        }
        for b in 0..batch {
            if first + b as u32 * step < end {
                visit(first + b as u32 * step, fetched[b]);
            }
        }
    }
}

/// `array::map`, in a form that stays in registers.
#[inline(always)]
fn each<A: Copy, B: Copy + Zeroable, const N: usize>(from: [A; N], map: impl Fn(A) -> B) -> [B; N] {
    let mut to = [B::zeroed(); N];
    for i in 0..N {
        to[i] = map(from[i]);
    }
    to
}

/// Elements `4q` to `4q + 3` of a vector.
#[inline(always)]
fn widen<T: Float>(vector: Vector, q: u32) -> [f32; 4] {
    T::widen(match T::FLOAT_TYPE {
        FloatType::F16 | FloatType::BF16 => {
            bytemuck::cast([vector[2 * q as usize], vector[2 * q as usize + 1]])
        }
        FloatType::F32 => bytemuck::cast(vector),
    })
}

/// The vector of these fours. One of f32 has room for the first alone.
#[inline(always)]
fn join<T: Float>(fours: [[T; 4]; 2]) -> Vector {
    if size_of::<T>() == 2 { bytemuck::cast(fours) } else { bytemuck::cast(fours[0]) }
}
