//! The warpgroup instructions: `wgmma` and `setmaxnreg`.
//!
//! While a wgmma is in flight its sums are kept here and the threads' accumulators hold a NaN, so a
//! read before the wait gives no result and a write is noticed. Its operands in shared memory count
//! as being read until the wait.

use std::collections::VecDeque;
use std::mem::take;
use std::ops::Range;

use super::collective::{Group, Rendezvous, exchange, require_uniform};
pub(crate) use super::descriptor::Operand;
use super::fault::{Checked, fail, require};
use super::order::{Agent, Time, View};
use super::product::{a_position, d_position, depth, multiply_add, widen};
use super::scheduler::execute;
use super::state::{Cluster, WARP, WARPGROUP};
use crate::{Arch, DType};

/// The NaN in an accumulator whose wgmma is in flight.
const POISON: u32 = 0x7fc0_dead;

const ROWS: usize = 64;

/// The registers of one multiprocessor.
const REGISTER_FILE: u32 = 64 << 10;

#[derive(Default)]
pub(super) struct Warpgroup {
    pub rendezvous: Rendezvous,
    /// Set by the first `wgmma.fence`.
    engine: Option<Agent>,
    accumulators: Vec<Accumulator>,
    /// When each group in flight was committed.
    groups: VecDeque<Time>,
    /// Each thread's share of the register file, once `setmaxnreg` has changed it.
    registers: Option<u32>,
}

/// The sums of the wgmmas in flight on one set of registers.
struct Accumulator {
    /// Each thread's registers.
    homes: Vec<*mut f32>,
    columns: usize,
    sums: Vec<f32>,
    last_issue: Time,
}

impl Accumulator {
    fn take_from(homes: Vec<*mut f32>, columns: usize) -> Self {
        let sums = vec![0.0; ROWS * columns];
        let mut accumulator = Self { homes, columns, sums, last_issue: 0 };
        accumulator.for_each(|register, sum| {
            *sum = std::mem::replace(register, f32::from_bits(POISON));
        });
        accumulator
    }

    fn give_back(mut self) -> Checked {
        let mut untouched = true;
        self.for_each(|register, sum| {
            // What has lost its poison may be another variable by now.
            match register.to_bits() {
                POISON => *register = *sum,
                _ => untouched = false,
            }
        });
        require!(
            untouched,
            Race,
            "an accumulator was written or moved while its wgmma was in flight"
        );
        Ok(())
    }

    fn for_each(&mut self, mut action: impl FnMut(&mut f32, &mut f32)) {
        for (thread, &home) in self.homes.iter().enumerate() {
            // SAFETY: the accumulator stays in place until the wait, and its thread is paused.
            let registers = unsafe { std::slice::from_raw_parts_mut(home, self.columns / 2) };
            for (index, register) in registers.iter_mut().enumerate() {
                let (row, column) = d_position(thread, index);
                action(register, &mut self.sums[row * self.columns + column]);
            }
        }
    }
}

impl Warpgroup {
    pub fn require_idle(&self) -> Checked {
        require!(self.accumulators.is_empty(), Race, "the block exits with a wgmma in flight");
        Ok(())
    }
}

/// Where wgmma takes A from.
#[derive(Clone, Copy)]
pub(crate) enum Lhs {
    Shared(Operand),
    Registers([u32; 4]),
}

impl Cluster<'_> {
    pub(super) fn warpgroup(&mut self) -> Checked<&mut Warpgroup> {
        self.require_tier(Arch::Sm90a, "a warpgroup instruction")?;
        let index = self.thread().index as usize / WARPGROUP;
        match self.block().warpgroups.get_mut(index) {
            Some(warpgroup) => Ok(warpgroup),
            None => fail!(Divergence, "the block ends within this warpgroup"),
        }
    }

    /// A from the registers that the threads posted, row-major.
    fn gather_lhs(&self, members: Range<usize>, input: DType) -> Vec<f32> {
        let mut words = [[0; 8]; ROWS];
        for (index, thread) in self.threads[members].iter().enumerate() {
            for register in 0..4 {
                let (row, word) = a_position(index % WARP, register);
                words[index / WARP * 16 + row][word] = thread.mailbox[3 + register];
            }
        }
        let mut values = vec![0.0; ROWS * depth(input)];
        widen(input, words.as_flattened(), &mut values);
        values
    }

    /// The accumulator whose addresses the threads posted, put in flight if it is not.
    fn accumulator(&mut self, members: Range<usize>, columns: usize) -> Checked<&mut Accumulator> {
        let home = |mailbox: &[u32; 10]| join([mailbox[7], mailbox[8]]) as *mut f32;
        let homes: Vec<_> = self.threads[members].iter().map(|t| home(&t.mailbox)).collect();
        let in_flight = &mut self.warpgroup()?.accumulators;
        let index = in_flight.iter().position(|known| known.homes[0] == homes[0]);
        let Some(index) = index else {
            return Ok(in_flight.push_mut(Accumulator::take_from(homes, columns)));
        };
        let same = in_flight[index].columns == columns && in_flight[index].homes == homes;
        require!(same, Race, "wgmmas of different shapes are in flight on one accumulator");
        Ok(&mut in_flight[index])
    }
}

fn split(value: u64) -> [u32; 2] {
    bytemuck::cast(value)
}

fn join(words: [u32; 2]) -> u64 {
    bytemuck::cast(words)
}

/// `wgmma.mma_async`: `d = a * b`, plus `d` if `accumulate`. N is twice the length of `d`, which
/// the kernel leaves in place until it has waited.
#[track_caller]
pub(crate) fn multiply(input: DType, d: *mut [f32], a: Lhs, b: Operand, accumulate: bool) {
    let mut operands = [0; 9];
    operands[..2].copy_from_slice(&split(b.descriptor));
    operands[2] = accumulate.into();
    match a {
        Lhs::Shared(a) => operands[3..5].copy_from_slice(&split(a.descriptor)),
        Lhs::Registers(a) => operands[3..7].copy_from_slice(&a),
    }
    operands[7..].copy_from_slice(&split(d.cast::<f32>() as u64));
    let columns = 2 * d.len();
    exchange(Group::Warpgroup, "wgmma", &operands, |cluster, members| {
        let Some(engine) = cluster.warpgroup()?.engine else {
            fail!(IllegalInstruction, "a wgmma with no wgmma.fence before it");
        };
        require_uniform(cluster, members.clone(), if let Lhs::Shared(_) = a { 5 } else { 3 })?;
        let a = match a {
            Lhs::Shared(a) => cluster.read_operand(a, input, ROWS, false, engine)?,
            Lhs::Registers(_) => cluster.gather_lhs(members.clone(), input),
        };
        let b = cluster.read_operand(b, input, columns, true, engine)?;
        let now = cluster.now;
        let accumulator = cluster.accumulator(members, columns)?;
        accumulator.last_issue = now;
        if !accumulate {
            accumulator.sums.fill(0.0);
        }
        multiply_add(&mut accumulator.sums, &a, &b, depth(input), columns);
        Ok(())
    });
}

/// Checks that the running thread may touch these accumulator registers.
#[track_caller]
pub(crate) fn require_settled(registers: *mut [f32]) {
    execute(|cluster| {
        let member = cluster.thread().index as usize % WARPGROUP;
        let in_flight = &cluster.warpgroup()?.accumulators;
        let settled = in_flight.iter().all(|busy| busy.homes[member] != registers.cast());
        require!(settled, Race, "an accumulator is used while its wgmma is in flight");
        Ok(())
    });
}

/// `wgmma.fence`.
#[track_caller]
pub(crate) fn fence() {
    exchange(Group::Warpgroup, "wgmma fence", &[], |cluster, _| {
        if cluster.warpgroup()?.engine.is_none() {
            let engine = cluster.new_engine("a wgmma");
            cluster.warpgroup()?.engine = Some(engine);
        }
        Ok(())
    });
}

/// `wgmma.commit_group`.
#[track_caller]
pub(crate) fn commit() {
    exchange(Group::Warpgroup, "wgmma commit", &[], |cluster, _| {
        let now = cluster.tick();
        cluster.warpgroup()?.groups.push_back(now);
        Ok(())
    });
}

/// `wgmma.wait_group`: all but the `pending` latest groups complete.
#[track_caller]
pub(crate) fn wait(pending: u32) {
    exchange(Group::Warpgroup, "wgmma wait", &[], |cluster, members| {
        let warpgroup = cluster.warpgroup()?;
        let done = warpgroup.groups.len().saturating_sub(pending as usize);
        let (Some(time), Some(engine)) = (warpgroup.groups.drain(..done).max(), warpgroup.engine)
        else {
            return Ok(());
        };
        for accumulator in take(&mut warpgroup.accumulators) {
            match accumulator.last_issue <= time {
                true => accumulator.give_back()?,
                false => warpgroup.accumulators.push(accumulator),
            }
        }
        let read = View::of(engine, time);
        members.for_each(|thread| cluster.acquire(thread, &read));
        Ok(())
    });
}

/// `setmaxnreg`. Nothing changes, but on a GPU a block that claims too much would hang.
#[track_caller]
pub(crate) fn set_register_limit(registers: u32, increase: bool) {
    exchange(Group::Warpgroup, "setmaxnreg", &[], |cluster, _| {
        let legal = registers.is_multiple_of(8) && (24..=256).contains(&registers);
        require!(legal, IllegalInstruction, "setmaxnreg takes 24, 32, ... 256, not {registers}");
        let kernel = cluster.launch.kernel;
        let at_entry =
            (REGISTER_FILE / (kernel.bounds.threads * kernel.bounds.min_blocks)).min(255) / 8 * 8;
        let before = cluster.warpgroup()?.registers.replace(registers).unwrap_or(at_entry);
        require!(
            registers == before || increase == (registers > before),
            IllegalInstruction,
            "setmaxnreg from {before} to {registers} goes the other way"
        );
        // A warpgroup that has not spoken yet may still give up all but the minimum.
        let warpgroups = &cluster.block().warpgroups;
        let claimed: u32 = warpgroups.iter().map(|group| group.registers.unwrap_or(24)).sum();
        let budget = at_entry * warpgroups.len() as u32;
        require!(
            claimed <= budget,
            Deadlock,
            "the warpgroups claim {claimed} registers a thread between them, and have {budget}"
        );
        Ok(())
    });
}
