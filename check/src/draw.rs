//! Seeded choices for property tests, whose cases print all that is needed to make them again.

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use warpsmith::{DType, Device, DeviceKind};

use crate::Case;

/// A source of sizes, options and views.
pub struct Draw(SmallRng);

impl Draw {
    /// Holds `device` to `count` cases of `make`, or the simulator to a quarter of them.
    ///
    /// # Panics
    /// If one fails, or is refused.
    #[track_caller]
    pub fn assert_cases(device: &Device, count: u64, make: impl Fn(&mut Self) -> Case) {
        let count = if device.info().kind == DeviceKind::Sim { count / 4 } else { count };
        // Each tier gets other cases.
        let first = device.info().arch.map_or(0, |arch| 1 + arch as u64) << 32;
        (first..first + count)
            .for_each(|seed| make(&mut Self(SmallRng::seed_from_u64(seed))).assert_on(device));
    }

    /// One of `choices`.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).expect("there is a choice")
    }

    /// True one time in `times`.
    pub fn one_in(&mut self, times: u32) -> bool {
        self.0.random_ratio(1, times)
    }

    /// A number below `limit`.
    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    /// A size from 1 to `most`, with small ones as likely as large ones.
    pub fn size(&mut self, most: usize) -> usize {
        ((most as f64 + 0.999).powf(self.0.random()) as usize).clamp(1, most)
    }

    /// A shape of `rank` axes and at most `most` elements.
    pub fn shape(&mut self, rank: usize, mut most: usize) -> Vec<usize> {
        let size = |_| {
            let size = self.size(most);
            most /= size;
            size
        };
        let mut shape: Vec<_> = (0..rank).map(size).collect();
        shape.shuffle(&mut self.0);
        shape
    }

    /// Adds a random input: half the time contiguous, else with its axes in any order, and often
    /// with gaps and an offset.
    pub fn view(&mut self, case: Case, name: &str, dtype: DType, shape: &[usize]) -> Case {
        let case = case.seed(self.0.random());
        if self.one_in(2) {
            return case.random(name, dtype, shape);
        }
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        let innermost = usize::from(!self.one_in(3)).min(shape.len());
        order[innermost..].shuffle(&mut self.0);
        let (gap, offset) = (self.pick(&[0, 0, 8, 1]), self.pick(&[0, 0, 16, 3]));
        let (mut strides, mut stride) = (vec![0; shape.len()], 1);
        for axis in order {
            strides[axis] = stride;
            stride = stride * shape[axis] + gap;
        }
        case.strided(name, dtype, shape, strides, offset)
    }

    /// Adds an input of i32 or i64 below `limit`.
    pub fn indices(&mut self, case: Case, name: &str, shape: &[usize], limit: usize) -> Case {
        let values = Vec::from_iter((0..shape.iter().product()).map(|_| self.below(limit) as f64));
        case.values(name, self.pick(&crate::INDICES), shape, &values)
    }
}
