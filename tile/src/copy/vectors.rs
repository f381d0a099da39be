//! From global to shared memory by `cp.async`.

use warpsmith_device::{Float, Shared, cp_async, thread};

use crate::{GlobalTile, SharedLayout, vector_len};

/// Copies tile after tile of a matrix into shared memory, 16 bytes at a time and through no
/// register. The matrix is contiguous along the layout's lines, which start on 16 bytes. Needs sm_80.
pub struct VectorCopy<T> {
    /// From this thread's first vector on. Its rows are the layout's lines.
    own: GlobalTile<T>,
    layout: SharedLayout<T>,
    threads: u32,
}

impl<T: Float> VectorCopy<T> {
    /// A copy by the block's first `threads`, which share a panel's vectors evenly.
    #[inline(always)]
    #[track_caller]
    pub fn new(from: &GlobalTile<T>, layout: SharedLayout<T>, threads: u32) -> Self {
        let from = if layout.transposed { from.transposed() } else { *from };
        let copy = VectorCopy { own: from.with_contiguous_rows(), layout, threads };
        let lines = copy.lines_at_once();
        let is_even = lines.is_multiple_of(8) && layout.lines.is_multiple_of(lines);
        assert!(is_even, "the threads cannot share the tile evenly");
        VectorCopy { own: copy.own.moved(copy.first_vector()), ..copy }
    }

    /// Starts copying to the tile at `memory`, with zeros past the matrix's edges. The copy belongs
    /// to the group that [`cp_async::commit`] closes next.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn start(&self, memory: Shared<u8>) {
        self.for_each_vector(memory, |to, from| {
            let inside = from.inside_row(vector_len::<T>());
            cp_async::copy::<T, 16>(to, from.first, inside * size_of::<T>() as u32);
        });
    }

    /// As [`start`](Self::start), and quicker, for a tile that lies wholly inside the matrix.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn start_whole(&self, memory: Shared<u8>) {
        self.for_each_vector(memory, |to, from| cp_async::copy_vector(to, from.first));
    }

    #[inline(always)]
    #[track_caller]
    fn for_each_vector(&self, memory: Shared<u8>, visit: impl Fn(Shared<T>, GlobalTile<T>)) {
        let (layout, [width, lines]) = (self.layout, self.layout.panel());
        let own = layout.at(memory).spot(layout.oriented(self.first_vector()));
        for panel in 0..layout.line_len / width {
            for pass in 0..lines / self.lines_at_once() {
                let by = [pass * self.lines_at_once(), panel * width];
                visit(own.moved(layout.oriented(by)), self.own.moved(by));
            }
        }
    }

    /// Moves on in the matrix by so many rows and columns.
    #[inline(always)]
    pub fn advance(&mut self, by: [u32; 2]) {
        self.own = self.own.moved(self.layout.oriented(by));
    }

    #[inline(always)]
    fn threads_in_line(&self) -> u32 {
        self.layout.panel()[0] / vector_len::<T>()
    }

    #[inline(always)]
    fn lines_at_once(&self) -> u32 {
        self.threads / self.threads_in_line()
    }

    /// This thread's line, and its place along it.
    #[inline(always)]
    fn first_vector(&self) -> [u32; 2] {
        let (thread, in_line) = (thread::thread_idx(), self.threads_in_line());
        [thread / in_line, thread % in_line * vector_len::<T>()]
    }
}
