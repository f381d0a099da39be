//! The plans of a few dozen shapes on four cards, kept in a file so that any change to them is seen.

use std::path::Path;

use anyhow::Result;
use warpsmith::Arch;
use warpsmith::tuning::{Costs, GpuLimits, cheapest};

use crate::shape;

const SHAPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/fit/pinned-shapes.json");
const PLANS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/fit/pinned-plans.txt");

fn cards() -> [(&'static str, GpuLimits); 4] {
    let a100 = GpuLimits {
        capability: (8, 0),
        shared_bytes: 163 << 10,
        multiprocessor_shared_bytes: 164 << 10,
        ..GpuLimits::smallest(Arch::Sm80, 108)
    };
    [
        ("H100", GpuLimits::smallest(Arch::Sm90a, 132)),
        ("A100", a100),
        ("RTX 3090", GpuLimits::smallest(Arch::Sm80, 82)),
        ("T4", GpuLimits::smallest(Arch::Sm75, 40)),
    ]
}

fn plans() -> Result<String> {
    let mut text = String::new();
    for shape in shape::read_workloads(Path::new(SHAPES))? {
        for (card, gpu) in cards() {
            let plan = cheapest(shape.candidates(&gpu)?, |plan| plan.cycles(Costs::shipped(&gpu)));
            let plan = plan.map_or("not chosen by cost".into(), |plan| plan.to_string());
            text += &format!("{:<22} {card:<9} {plan}\n", shape.name);
        }
    }
    Ok(text)
}

pub fn write() -> Result<()> {
    Ok(std::fs::write(PLANS, plans()?)?)
}

#[test]
fn the_plans_are_those_pinned() -> Result<()> {
    let (pinned, plans) = (std::fs::read_to_string(PLANS)?, plans()?);
    let changed: Vec<_> =
        plans.lines().filter(|&plan| !pinned.lines().any(|line| line == plan)).collect();
    assert!(pinned == plans, "if these are meant, run `cargo run --example fit pin`: {changed:#?}");
    Ok(())
}
