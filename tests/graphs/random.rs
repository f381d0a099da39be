//! Random programs of views, clones, writes, drops and replays, against plain calls on the CPU.

use std::cell::Cell;
use std::sync::Mutex;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use warpsmith::{Device, Graph, Result, Tensor};

use crate::records;

warpsmith_check::on_every_backend!(replays_equal_plain_calls);

const SLOTS: usize = 3;

/// Makes a 2x2 tensor from another.
#[derive(Clone, Copy, Debug)]
enum Derive {
    Clone,
    Transpose,
    RepeatRow,
    Negate,
}

/// Changes the slots. A source of `SLOTS` is the graph's input.
#[derive(Clone, Copy, Debug)]
enum Step {
    Assign {
        to: usize,
        from: usize,
        how: Derive,
    },
    Sum {
        to: usize,
        from: usize,
    },
    AddInPlace {
        to: usize,
        from: usize,
    },
    CopyRow {
        to: usize,
        from: usize,
    },
    AddAndSwap {
        to: usize,
        from: usize,
    },
    Upload {
        to: usize,
    },
    CopyWithin {
        to: usize,
    },
    /// Keeps a handle: the closure until its end, others until `Release`.
    Hold {
        from: usize,
        how: Derive,
    },
    Release,
}

#[derive(Clone, Debug)]
enum Event {
    Replay { times: usize },
    SetInput(i8),
    Outside(Step),
}

#[derive(Clone, Debug)]
struct Program {
    before: Vec<Step>,
    body: Vec<Step>,
    result: (usize, Derive),
    events: Vec<Event>,
}

fn programs() -> impl Strategy<Value = Program> {
    let how = || {
        let ways = vec![Derive::Clone, Derive::Transpose, Derive::RepeatRow, Derive::Negate];
        prop::sample::select(ways)
    };
    let step = move || {
        (0..12, 0..SLOTS, 0..=SLOTS, how()).prop_map(|(kind, to, from, how)| match kind {
            0 | 1 => Step::Assign { to, from, how },
            2 | 3 => Step::Sum { to, from },
            4 | 5 => Step::AddInPlace { to, from },
            6 => Step::CopyRow { to, from },
            7 => Step::AddAndSwap { to, from: from % SLOTS },
            8 if from % 2 == 0 => Step::Upload { to },
            8 => Step::CopyWithin { to },
            9 | 10 => Step::Hold { from, how },
            _ => Step::Release,
        })
    };
    let event = prop_oneof![
        4 => (1..5usize).prop_map(|times| Event::Replay { times }),
        1 => any::<i8>().prop_map(Event::SetInput),
        2 => step().prop_map(Event::Outside),
    ];
    let steps = |most| prop::collection::vec(step(), 0..most);
    (steps(3), steps(5), (0..=SLOTS, how()), prop::collection::vec(event, 2..10))
        .prop_map(|(before, body, result, events)| Program { before, body, result, events })
}

fn square(device: &Device, first: f32) -> Result<Tensor<f32>> {
    Tensor::from_slice(device, &[first, first + 1.0, -first, 7.0], [2, 2])
}

fn derive(x: &Tensor<f32>, how: Derive) -> Result<Tensor<f32>> {
    match how {
        Derive::Clone => Ok(x.clone()),
        Derive::Transpose => x.t(),
        Derive::RepeatRow => x.select(0, 1)?.broadcast_to([2, 2]),
        Derive::Negate => x.neg(),
    }
}

type Slots = [Tensor<f32>; SLOTS];

fn apply(step: Step, s: &mut Slots, x: &Tensor<f32>, held: &mut Vec<Tensor<f32>>) -> Result<()> {
    let source = |s: &Slots, from: usize| s.get(from).unwrap_or(x).clone();
    match step {
        Step::Assign { to, from, how } => s[to] = derive(&source(s, from), how)?,
        Step::Sum { to, from } => s[to] = s[to].add(&source(s, from))?,
        Step::AddInPlace { to, from } | Step::AddAndSwap { to, from } => {
            let term = source(s, from);
            s[to].add_in_place(&term)?;
            if let Step::AddAndSwap { .. } = step {
                s.swap(to, from);
            }
        }
        Step::CopyRow { to, from } => {
            let column = source(s, from).select(1, 0)?;
            s[to].select_mut(0, 1)?.copy_from(&column)?;
        }
        Step::Upload { to } => s[to].upload(&[1.0, 2.0, 3.0, 5.0])?,
        Step::CopyWithin { to } => s[to].copy_within(1, 1..2, 0)?,
        Step::Hold { from, how } => held.push(derive(&source(s, from), how)?),
        Step::Release => drop(held.pop()),
    }
    Ok(())
}

/// The tensors of one run of a program.
struct World {
    slots: Mutex<Slots>,
    held: Mutex<Vec<Tensor<f32>>>,
    constant: Tensor<f32>,
}

impl World {
    fn new(device: &Device, program: &Program) -> Result<Self> {
        let slots = [square(device, 1.0)?, square(device, 10.0)?, square(device, 100.0)?].into();
        let world = Self { slots, held: Mutex::default(), constant: square(device, 0.5)? };
        program.before.iter().try_for_each(|&step| world.meddle(step))?;
        Ok(world)
    }

    fn call(&self, program: &Program, x: &Tensor<f32>) -> Result<Tensor<f32>> {
        let (slots, mut held) = (&mut *self.slots.lock().unwrap(), Vec::new());
        program.body.iter().try_for_each(|&step| apply(step, slots, x, &mut held))?;
        derive(slots.get(program.result.0).unwrap_or(x), program.result.1)
    }

    fn meddle(&self, step: Step) -> Result<()> {
        let (slots, held) = (&mut self.slots.lock().unwrap(), &mut self.held.lock().unwrap());
        apply(step, slots, &self.constant, held)
    }

    fn bits(&self, result: &Tensor<f32>) -> Result<Vec<Vec<u32>>> {
        let (slots, held) = (self.slots.lock().unwrap(), self.held.lock().unwrap());
        let bits = |x: &Tensor<f32>| Ok(x.to_vec()?.into_iter().map(f32::to_bits).collect());
        slots.iter().chain(held.iter()).chain([result, &self.constant]).map(bits).collect()
    }
}

/// Runs a program both ways, and counts its replays and those of them that were one launch.
fn compare(device: &Device, program: &Program) -> Result<[usize; 2], TestCaseError> {
    let cpu = Device::cpu();
    let (ours, plain) = (World::new(device, program)?, World::new(&cpu, program)?);
    let mut input = square(&cpu, -3.0)?;
    let mut graph = Graph::with_inputs(device, &input, |x| ours.call(program, x))?;
    let mut expected = plain.call(program, &input)?;
    let [mut replays, mut launches] = [0, 0];
    for event in &program.events {
        match *event {
            Event::Replay { times } => {
                for _ in 0..times {
                    replays += 1;
                    launches += usize::from(graph.fallback_reason().is_none());
                    graph.replay()?;
                    expected = plain.call(program, &input)?;
                }
            }
            Event::SetInput(first) => {
                input = square(&cpu, first.into())?;
                graph.set_inputs(&input)?;
            }
            Event::Outside(step) => {
                ours.meddle(step)?;
                plain.meddle(step)?;
                if let Step::AddAndSwap { .. } = step {
                    graph.forget_recording();
                }
            }
        }
        prop_assert_eq!(ours.bits(&graph.outputs()?)?, plain.bits(&expected)?, "at {:?}", event);
    }
    Ok([replays, launches])
}

fn replays_equal_plain_calls(device: &Device) {
    let cases = std::env::var("PROPTEST_CASES").map_or(300, |cases| cases.parse().unwrap());
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let seed = [device.info().arch.map_or(0, |arch| arch as u8 + 1); 32];
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &seed));
    let totals = Cell::new([0, 0]);
    let outcome = runner.run(&programs(), |program| {
        let ([replays, launches], [all, recorded]) = (compare(device, &program)?, totals.get());
        totals.set([all + replays, recorded + launches]);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    // Calling the closure every time would be right, and no graph.
    let [replays, launches] = totals.get();
    assert_eq!(3 * launches > replays, records(device), "{launches} of {replays}");
}
