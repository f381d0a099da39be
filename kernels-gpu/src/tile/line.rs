//! One line of a staged tile, walked by its team.

use warpsmith_device::{Float, Global, Shared};

use super::Team;

/// The elements that a thread takes at a time.
pub const QUAD: u32 = 4;

/// A line in shared memory. A team with nothing to do has one of length 0.
#[derive(Clone, Copy)]
pub struct Line<T> {
    /// The first element.
    pub first: Shared<T>,
    /// The distance between elements.
    pub stride: u32,
    /// The number of elements.
    pub len: u32,
    /// The stride is 1, and the line is read a quad per access.
    pub packed: bool,
    /// The threads that share it.
    pub team: Team,
}

/// Elements of a line that one thread handles together.
#[derive(Clone, Copy)]
enum Share {
    /// Four neighbours from this index on, aligned.
    Packed(u32),
    /// Four elements from this index on, one team size apart.
    Spread(u32),
    /// What does not fill a quad.
    Single(u32),
}

impl<T: Float> Line<T> {
    /// Combines `map(element, index)` over this thread's elements: in pairs within a quad, then in
    /// sequence.
    #[inline(always)]
    pub fn fold<A: Copy>(
        &self,
        identity: A,
        map: impl Fn(f32, u32) -> A,
        combine: impl Fn(A, A) -> A,
    ) -> A {
        let quad = |[a, b, c, d]: [f32; 4], index: u32, step: u32| {
            let low = combine(map(a, index), map(b, index + step));
            combine(low, combine(map(c, index + 2 * step), map(d, index + 3 * step)))
        };
        let mut total = identity;
        self.for_each_share(
            #[inline(always)]
            |share| {
                let part = match share {
                    Share::Packed(i) => quad(T::widen(self.first.add(i).load_array()), i, 1),
                    Share::Spread(i) => quad(self.spread(i, |i| self.load(i)), i, self.team.size),
                    Share::Single(i) => map(self.load(i), i),
                };
                total = combine(total, part);
            },
        );
        total
    }

    /// Replaces each of this thread's elements by `map(element, coefficients)`.
    ///
    /// Each of the `tables` has a coefficient for every index; a null one gives its default.
    #[inline(always)]
    pub fn update<const K: usize>(
        &self,
        tables: [(Global<T>, f32); K],
        map: impl Fn(f32, [f32; K]) -> f32,
    ) {
        let quad = |mut values: [f32; 4], load: &dyn Fn(Global<T>) -> [f32; 4]| {
            let quads = look_up(tables, |default| [default; 4], load);
            for i in 0..4 {
                values[i] = map(values[i], core::array::from_fn(|k| quads[k][i]));
            }
            T::narrow(values)
        };
        let coefficient = |table: Global<T>, i: u32| table.add(i).load_readonly().to_f32();
        self.for_each_share(
            #[inline(always)]
            |share| match share {
                Share::Packed(i) => {
                    let at = self.first.add(i);
                    at.store_array(quad(T::widen(at.load_array()), &|table| {
                        load_quad(table.add(i))
                    }));
                }
                Share::Spread(i) => {
                    let values = self.spread(i, |i| self.load(i));
                    let values = quad(values, &|table| self.spread(i, |i| coefficient(table, i)));
                    for k in 0..QUAD {
                        self.place(i + k * self.team.size).store(values[k as usize]);
                    }
                }
                Share::Single(i) => {
                    let coefficients =
                        look_up(tables, |default| default, |table| coefficient(table, i));
                    self.place(i).store(T::from_f32(map(self.load(i), coefficients)));
                }
            },
        );
    }

    /// Visits the same elements on every call, so that no barrier is needed between walks.
    #[inline(always)]
    fn for_each_share(&self, mut visit: impl FnMut(Share)) {
        let Team { member, size, .. } = self.team;
        let (head, body);
        if self.packed {
            let skew = self.first.address() / size_of::<T>() as u32;
            head = (skew.wrapping_neg() % QUAD).min(self.len);
            body = (self.len - head) / QUAD * QUAD;
            let mut index = head + member * QUAD;
            while index < head + body {
                visit(Share::Packed(index));
                index += size * QUAD;
            }
        } else {
            (head, body) = (0, self.len & !(size * QUAD - 1));
            let mut index = member;
            while index < body {
                visit(Share::Spread(index));
                index += size * QUAD;
            }
        }

        let mut edge = member;
        while edge < self.len - body {
            visit(Share::Single(if edge < head { edge } else { edge + body }));
            edge += size;
        }
    }

    #[inline(always)]
    fn spread(&self, index: u32, load: impl Fn(u32) -> f32) -> [f32; 4] {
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

#[inline(always)]
fn look_up<T, V: Copy, const K: usize>(
    tables: [(Global<T>, f32); K],
    default: impl Fn(f32) -> V,
    load: impl Fn(Global<T>) -> V,
) -> [V; K] {
    let mut found = [default(0.0); K];
    for k in 0..K {
        let (table, value) = tables[k];
        found[k] = if table.is_null() { default(value) } else { load(table) };
    }
    found
}

/// A table is aligned with some lines and not with others.
#[inline(always)]
fn load_quad<T: Float>(at: Global<T>) -> [f32; 4] {
    if at.address() % size_of::<[T; 4]>() as u64 == 0 {
        T::widen(at.cast().load_readonly())
    } else {
        let load = |i: u32| at.add(i).load_readonly().to_f32();
        [load(0), load(1), load(2), load(3)]
    }
}
