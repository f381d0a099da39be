//! Copies in which each axis has a rule for where to read.

use smallvec::SmallVec;
use warpsmith_kernels::gather::{Border, Remap, Rule};
use warpsmith_kernels::index::{MAX_RANK, WideDivisor};

use super::axes::Axis;

/// How one axis of the output reads an axis of the input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Course {
    pub axis: Axis,
    /// What comes before it, and after.
    pub widths: [usize; 2],
    pub border: Border,
    pub reversed: bool,
}

impl Course {
    pub fn plain(axis: Axis) -> Self {
        Self { axis, widths: [0; 2], border: Border::Fill, reversed: false }
    }

    pub fn size(&self) -> usize {
        self.axis.len.saturating_add(self.widths[0]).saturating_add(self.widths[1])
    }

    fn is_plain(&self) -> bool {
        self.widths == [0; 2] && !self.reversed
    }

    fn rule(&self) -> Rule {
        let stride = self.axis.stride as i64;
        Rule {
            size: WideDivisor::new(self.size() as u64),
            start: self.widths[0] as i64,
            len: self.axis.len as i64,
            stride: if self.reversed { -stride } else { stride },
            border: self.border,
        }
    }
}

/// Where each element of an output that is not empty comes from.
#[derive(Clone, Debug)]
pub(crate) struct Remapping {
    /// Outermost first.
    pub courses: SmallVec<[Course; 2 * MAX_RANK]>,
    /// Elements of the last two axes are filled unless their column, less their row, is in this range.
    pub diagonals: Option<[i64; 2]>,
    /// In the low bytes.
    pub filler: u64,
}

impl Remapping {
    /// Further from 0 than any diagonal, and still far from overflowing.
    pub const FAR: i64 = 1 << 60;

    /// The rules, and the offset in the input at which they start.
    pub fn rules(&self) -> (Remap, usize) {
        let mut courses = SmallVec::<[Course; 2 * MAX_RANK]>::new();
        for course in &self.courses {
            let may_join = self.diagonals.is_none() && course.is_plain();
            let outer = courses.last_mut().filter(|outer| may_join && outer.is_plain());
            match outer.and_then(|outer| Some((outer.axis.join(course.axis)?, outer))) {
                Some((joined, outer)) => outer.axis = joined,
                None if may_join && course.size() == 1 => {}
                None => courses.push(*course),
            }
        }
        let columns = courses.pop().unwrap_or(Course::plain(Axis::UNIT)).rule();
        let mut rows = [columns; _];
        rows.iter_mut().zip(courses.iter().rev()).for_each(|(rule, course)| *rule = course.rule());
        let diagonals = self.diagonals.unwrap_or([-Self::FAR, Self::FAR]);
        let reversed = self.courses.iter().filter(|course| course.reversed);
        let origin = reversed.map(|course| (course.axis.len - 1) * course.axis.stride).sum();
        (Remap { columns, rows, rank: courses.len() as u32, diagonals }, origin)
    }
}
