//! From the graph of an expression to a [`Program`].

use std::collections::HashMap;

use warpsmith_kernels::elementwise::{Binary, Combine, Pair, Program, Source, Step, Unary};

use super::OP;
use crate::{Error, Result};

/// A node's place in its graph, always after those of its arguments.
pub(super) type NodeId = usize;

#[derive(Clone, Copy)]
pub(super) enum Node {
    Input(usize),
    Constant(f32),
    Unary(Unary, NodeId),
    Binary(Pair, [NodeId; 2]),
}

impl Node {
    fn arguments(&self) -> &[NodeId] {
        match self {
            Node::Input(_) | Node::Constant(_) => &[],
            Node::Unary(_, x) => std::slice::from_ref(x),
            Node::Binary(_, arguments) => arguments,
        }
    }

    /// Equal for nodes that compute the same bits. Constants compare as bits: 0 is not -0.
    fn key(&self) -> Key {
        match *self {
            Node::Input(index) => Key::Input(index),
            Node::Constant(value) => Key::Constant(value.to_bits()),
            Node::Unary(op, x) => Key::Unary(op.name(), op.parameters().map(f32::to_bits), x),
            Node::Binary(op, [a, b]) if commutes(op) => Key::Binary(op, [a.min(b), a.max(b)]),
            Node::Binary(op, arguments) => Key::Binary(op, arguments),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Input(usize),
    Constant(u32),
    Unary(&'static str, [u32; 2], NodeId),
    Binary(Pair, [NodeId; 2]),
}

fn commutes(op: Pair) -> bool {
    matches!(
        op,
        Pair::Merge
            | Pair::Arithmetic(Binary::Add | Binary::Mul | Binary::Maximum | Binary::Minimum)
    )
}

#[derive(Clone, Debug)]
pub(super) enum Compiled {
    /// Which inputs are `x`, `alpha` and `inv_beta`.
    Snake([usize; 3]),
    General(Box<Program>),
}

/// The distinct subexpressions met so far.
#[derive(Default)]
pub(super) struct Graph {
    nodes: Vec<Node>,
    ids: HashMap<Key, NodeId>,
}

impl Graph {
    /// The id of `node`, which is added unless an equal one is there.
    pub fn intern(&mut self, node: Node) -> NodeId {
        *self.ids.entry(node.key()).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    /// Whether a node is known to be 0 or 1.
    pub fn is_truth(&self, id: NodeId) -> bool {
        matches!(self.nodes[id], Node::Binary(Pair::Compare(_), _))
    }

    pub fn compile(&self, root: NodeId) -> Result<Compiled> {
        let inputs = self.nodes.iter().filter(|node| matches!(node, Node::Input(_))).count();
        // An input that is not used still has a say in the result's shape.
        let uses_all = |roles: &[usize; 3]| (0..inputs).all(|input| roles.contains(&input));
        if let Some(roles) = self.as_snake(root).filter(uses_all) {
            return Ok(Compiled::Snake(roles));
        }

        let too_long = |steps: usize| {
            let limit = Program::MAX_STEPS;
            let cause =
                format!("the expression needs at least {steps} steps, and the limit is {limit}");
            Error::invalid(OP, format!("{cause}: split it in two"))
        };
        let mut emitter = Emitter::new(&self.nodes, root);
        // This also bounds the depth of the emitter's recursion.
        let is_reached =
            |&(node, &uses): &(&Node, &u32)| uses > 0 && !matches!(node, Node::Constant(_));
        let reached = self.nodes.iter().zip(&emitter.uses).filter(is_reached).count();
        if reached > Program::MAX_STEPS {
            return Err(too_long(reached));
        }
        emitter.evaluate(root)?;
        let program = Program::new(&emitter.steps).ok_or_else(|| too_long(emitter.steps.len()))?;
        Ok(Compiled::General(Box::new(program)))
    }

    /// Matches `x + sqr(sin(alpha * x)) * inv_beta`, with the operands of `+` and `*` in any order.
    fn as_snake(&self, root: NodeId) -> Option<[usize; 3]> {
        // The other argument of a binary node that has an input as one, for each such input.
        let beside_input = |id: NodeId, wanted: Binary| {
            let orders = match self.nodes[id] {
                Node::Binary(op, [a, b]) if op == Pair::Arithmetic(wanted) => {
                    Some([(a, b), (b, a)])
                }
                _ => None,
            };
            orders
                .into_iter()
                .flatten()
                .filter_map(|(input, other)| Some((self.as_input(input)?, other)))
        };
        let under = |id: NodeId, wanted: Unary| match self.nodes[id] {
            Node::Unary(op, x) if op == wanted => Some(x),
            _ => None,
        };
        let (x, wave) = beside_input(root, Binary::Add).next()?;
        let (inv_beta, square) = beside_input(wave, Binary::Mul).next()?;
        let angle = under(under(square, Unary::Sqr {})?, Unary::Sin {})?;
        let (_, alpha) = beside_input(angle, Binary::Mul).find(|&(input, _)| input == x)?;
        Some([x, self.as_input(alpha)?, inv_beta])
    }

    fn as_input(&self, id: NodeId) -> Option<usize> {
        if let Node::Input(index) = self.nodes[id] { Some(index) } else { None }
    }
}

/// Walks the graph depth first, so that most values pass from step to step in the accumulator.
struct Emitter<'a> {
    nodes: &'a [Node],
    /// How many more times each node's value is needed.
    uses: Vec<u32>,
    /// The longest path from each node to an input.
    depths: Vec<usize>,
    /// The node that each slot holds.
    slots: [Option<NodeId>; Program::MAX_SLOTS],
    accumulator: Option<NodeId>,
    steps: Vec<Step>,
}

impl<'a> Emitter<'a> {
    fn new(nodes: &'a [Node], root: NodeId) -> Self {
        let (mut uses, mut depths) = (vec![0; nodes.len()], vec![0; nodes.len()]);
        uses[root] = 1;
        for id in (0..=root).rev() {
            if uses[id] > 0 {
                nodes[id].arguments().iter().for_each(|&argument| uses[argument] += 1);
            }
        }
        for (id, node) in nodes.iter().enumerate() {
            depths[id] = node.arguments().iter().map(|&x| depths[x] + 1).max().unwrap_or(0);
        }
        Emitter {
            nodes,
            uses,
            depths,
            slots: Default::default(),
            accumulator: None,
            steps: Vec::new(),
        }
    }

    /// Brings a node's value to the accumulator, which counts as one of its uses.
    fn evaluate(&mut self, id: NodeId) -> Result<()> {
        let saved = self.slot_of(id);
        match (saved, self.nodes[id]) {
            (Some(_), _) if self.accumulator == Some(id) => {}
            (Some(slot), _) => self.steps.push(Step::fetch(Source::Slot(slot), Combine::Replace)),
            (None, Node::Input(index)) => {
                self.steps.push(Step::fetch(Source::Input(index as u8), Combine::Replace));
            }
            (None, Node::Constant(value)) => {
                self.steps.push(Step::fetch(Source::Constant(value), Combine::Replace));
            }
            (None, Node::Unary(op, x)) => {
                self.evaluate(x)?;
                self.steps.push(Step::apply(op));
            }
            (None, Node::Binary(op, arguments)) => self.combine(op, arguments)?,
        }
        self.accumulator = Some(id);
        self.consume(id);
        if saved.is_none() && self.uses[id] > 0 && !matches!(self.nodes[id], Node::Constant(_)) {
            self.save(id)?;
        }
        Ok(())
    }

    /// Evaluates one argument in the accumulator, and fetches the other.
    fn combine(&mut self, op: Pair, [lhs, rhs]: [NodeId; 2]) -> Result<()> {
        // The best to fetch is at hand, and next an input, which needs its slot anyway. If both must
        // be computed, the deeper goes first, while more slots are free.
        let rank =
            |id: NodeId| (self.source_of(id).is_some(), self.depths[id] == 0, self.depths[id]);
        let fetch_lhs = if rank(lhs).0 && rank(rhs).0 {
            self.accumulator == Some(rhs)
        } else {
            rank(lhs) > rank(rhs)
        };
        let (fetched, evaluated) = if fetch_lhs { (lhs, rhs) } else { (rhs, lhs) };
        if self.source_of(fetched).is_none() {
            // One more use makes `evaluate` save it.
            self.uses[fetched] += 1;
            self.evaluate(fetched)?;
        }
        self.evaluate(evaluated)?;
        let source = self.source_of(fetched).expect("a value stays in its slot until its last use");
        self.consume(fetched);
        let combine =
            if fetch_lhs && !commutes(op) { Combine::AsLhs(op) } else { Combine::AsRhs(op) };
        self.steps.push(Step::fetch(source, combine));
        Ok(())
    }

    /// Where a step can fetch a node from. An input with more uses is read once, and saved.
    fn source_of(&self, id: NodeId) -> Option<Source> {
        match (self.slot_of(id), self.nodes[id]) {
            (Some(slot), _) => Some(Source::Slot(slot)),
            (None, Node::Input(index)) if self.uses[id] == 1 => Some(Source::Input(index as u8)),
            (None, Node::Constant(value)) => Some(Source::Constant(value)),
            _ => None,
        }
    }

    fn slot_of(&self, id: NodeId) -> Option<u8> {
        self.slots.iter().position(|&held| held == Some(id)).map(|slot| slot as u8)
    }

    fn consume(&mut self, id: NodeId) {
        self.uses[id] -= 1;
        if let (0, Some(slot)) = (self.uses[id], self.slot_of(id)) {
            self.slots[slot as usize] = None;
        }
    }

    fn save(&mut self, id: NodeId) -> Result<()> {
        let Some(slot) = self.slots.iter().position(Option::is_none) else {
            let limit = Program::MAX_SLOTS;
            let cause =
                format!("over {limit} values of the expression wait for a later use at one time");
            return Err(Error::invalid(OP, format!("{cause}: split it in two")));
        };
        self.slots[slot] = Some(id);
        self.steps.last_mut().expect("a step has computed the value").save = slot as u32;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use warpsmith_kernels::elementwise::Action;

    use super::*;
    use crate::{Expr, Fused};

    fn compile<const N: usize>(
        expression: impl for<'g> FnOnce([Expr<'g>; N]) -> Expr<'g>,
    ) -> Compiled {
        Fused::new(expression).unwrap().0
    }

    fn program(compiled: Compiled) -> Program {
        let Compiled::General(program) = compiled else { panic!("taken for Snake") };
        *program
    }

    #[test]
    fn snake_is_found_in_every_order() {
        for order in 0..8 {
            let compiled = compile(|[inv_beta, x, alpha]| {
                let square = if order & 1 == 0 { alpha * x } else { x * alpha }.sin().sqr();
                let wave = if order & 2 == 0 { square * inv_beta } else { inv_beta * square };
                if order & 4 == 0 { x + wave } else { wave + x }
            });
            assert!(matches!(compiled, Compiled::Snake([1, 2, 0])), "{order}: {compiled:?}");
        }
    }

    #[test]
    fn lookalikes_are_not_snake() {
        program(compile(|[x, a, b, other]| other + (a * x).sin().sqr() * b));
        program(compile(|[x, a, b]| b + (a * x).sin().sqr() * b));
        program(compile(|[x, a, b]| x + (a * x).sin().sqr() * (a * x) * b));
        program(compile(|[x, a, b]| x + (a * x).sin().sqr() * b + (a * x).sin()));
        program(compile(|[x, a, b]| x + (a * x).cos().sqr() * b));
        program(compile(|[x, a, b]| x - (a * x).sin().sqr() * b));
        program(compile(|[x, a, b, _unused]| x + (a * x).sin().sqr() * b));
    }

    #[test]
    fn a_chain_needs_no_slot() {
        let program = program(compile(|[x, bias, residual]| residual - (x + bias).gelu() * 0.5));
        assert_eq!((program.steps().len(), program.slots()), (5, 0));
    }

    #[test]
    fn equal_subexpressions_and_inputs_are_evaluated_once() {
        let program = program(compile(|[a, b]| (a * b).exp() / ((b * a).exp() + a)));
        let count =
            |wanted: fn(&Step) -> bool| program.steps().iter().filter(|step| wanted(step)).count();
        assert_eq!(count(|step| matches!(step.action, Action::Apply(_))), 1);
        assert_eq!(count(|step| matches!(step.action, Action::Fetch(Source::Input(_), _))), 2);
    }

    #[test]
    fn constants_that_differ_in_the_sign_of_zero_are_not_merged() {
        let program = program(compile(|[x]| x * 0.0 + x * -0.0));
        assert_eq!(
            program.steps().iter().filter(|step| matches!(step.action, Action::Apply(_))).count(),
            2
        );
    }
}
